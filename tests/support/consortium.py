"""Three sites whose files differ in column names, spellings, missing-value codes and an identifier."""

import re
import tomllib

import numpy as np
import polars as pl

SITE_SECRETS = {"south": ["Alter", "Caucasian", "Geschlecht", "refused"], "east": ["MRN", "Diagnosis", "-99"]}


def create_clean_tables():
    generator = np.random.default_rng(5)
    table = pl.DataFrame(
        {
            "age": generator.integers(20, 80, 180),
            "sex": generator.choice(["Male", "Female"], 180),
            "race": generator.choice(["White", "Black", "Asian"], 180),
            "income": pl.Series(generator.integers(10, 90, 180) * 1000).scatter(range(0, 180, 9), None),
            "class": generator.choice(["sick", "well"], 180),
        }
    )
    return {"north": table[:60], "south": table[60:120], "east": table[120:]}


def create_untidy_tables():
    tables = create_clean_tables()
    tables["south"] = tables["south"].select(
        Alter="age",
        Geschlecht=pl.col("sex").str.head(1),
        race=pl.col("race").replace("White", "Caucasian"),
        income=pl.col("income").cast(pl.String).fill_null("refused"),
        **{"class": "class"},
    )
    east = tables["east"].with_columns(pl.col("income").fill_null(-99)).rename({"class": "Diagnosis"})
    tables["east"] = east.select(pl.int_range(70_001, 70_061).alias("MRN"), pl.all())
    return tables


def parse_suggested_settings(message):
    """Return the lines of TOML in a message as overrides."""
    settings = {}
    for party_name, lines in re.findall(r"(?m)^# (?:Under (\S+)'s|At the top).*\n((?:.+\n?)+)", message):
        prefix = f"party.{party_name}." if party_name else ""
        settings |= {prefix + key: value for key, value in tomllib.loads(lines).items()}
    return settings
