"""The scripts that a user would write on pooled data: pooled_study.py regression|table FILE"""

import sys

import pandas as pd
lazy import statsmodels.api as sm
lazy from tableone import TableOne

text_columns = pd.read_csv(sys.argv[2], nrows=20).select_dtypes(exclude="number").columns
frame = pd.read_csv(sys.argv[2], dtype=dict.fromkeys(text_columns, "category"))
if sys.argv[1] == "regression":
    labels = frame.pop("class").cat.codes
    terms = sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float))
    print(sm.Logit(labels, terms).fit().summary())
else:
    print(TableOne(frame, categorical=list(text_columns.drop("class")), groupby="class", pval=True, smd=True))
