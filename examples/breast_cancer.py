"""Train on the Wisconsin breast cancer data that scikit-learn ships, with its columns left unscaled."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import steepest

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = steepest.LogisticRegression().fit(X_train, y_train)

print(f"{len(X_train)} rows, {X.shape[1]} columns, {model.n_iter_} steps")
print(model.result_.diagnosis)
print(f"Accuracy on {len(X_test)} held-out rows: {model.score(X_test, y_test):.1%}")
model.plot(X_train, y_train).savefig("descent.png")
print("The way down is drawn in descent.png")
