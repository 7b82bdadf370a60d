"""The script that a user would write on pooled data: sklearn_bayes.py FILE [ROWS_TO_CLASSIFY]"""

import sys
import time

import pandas as pd
from sklearn.naive_bayes import CategoricalNB, GaussianNB

text_columns = pd.read_csv(sys.argv[1], nrows=20).select_dtypes(exclude="number").columns
frame = pd.read_csv(sys.argv[1], dtype=dict.fromkeys(text_columns, "category"))
labels = frame.pop("class").cat.codes


def get_codes(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.select_dtypes("category").apply(lambda column: column.cat.codes)


model = CategoricalNB().fit(get_codes(frame), labels)
if len(text_columns) <= len(frame.columns):
    GaussianNB().fit(frame.select_dtypes("number"), labels)
if sys.argv[2:]:
    new_rows = pd.read_csv(sys.argv[2], dtype="category").drop(columns="class")
    start_time = time.perf_counter()
    probabilities = model.predict_proba(get_codes(new_rows))
    seconds = time.perf_counter() - start_time
    pd.DataFrame(probabilities).assign(prediction=probabilities.argmax(axis=1)).to_csv("predictions.csv", index=False)
    print(seconds)
