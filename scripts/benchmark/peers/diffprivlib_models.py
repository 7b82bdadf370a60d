"""diffprivlib on pooled rows: diffprivlib_models.py TRAINING_FILE TEST_FILE TASK EPSILON RUN_COUNT

It gets the true bounds and categories for free. It prints the mean accuracy and AUC.
"""

import sys

import numpy as np
import pandas as pd
from diffprivlib import models
from sklearn.metrics import roc_auc_score

frame = pd.concat(map(pd.read_csv, sys.argv[1:3]), keys=["training", "test"])
labels = frame.pop("class").astype("category").cat.codes
terms = pd.get_dummies(frame, dtype=float)
terms = (terms - terms.min()) / (terms.max() - terms.min())
epsilon = float(sys.argv[4])
create_model = {
    "naive-bayes": lambda: models.GaussianNB(epsilon=epsilon, bounds=(0, 1)),
    "logistic-regression": lambda: models.LogisticRegression(
        epsilon=epsilon, data_norm=frame.shape[1] ** 0.5, max_iter=1000
    ),
    "c45": lambda: models.DecisionTreeClassifier(epsilon=epsilon, bounds=(0, 1), classes=[0, 1]),
}[sys.argv[3]]
scores = []
for _ in range(int(sys.argv[5])):
    model = create_model().fit(terms.loc["training"].to_numpy(), labels["training"].to_numpy())
    probabilities = model.predict_proba(terms.loc["test"].to_numpy())[:, 1]
    scores.append([((probabilities > 0.5) == labels["test"]).mean(), roc_auc_score(labels["test"], probabilities)])
print(*np.mean(scores, axis=0))
