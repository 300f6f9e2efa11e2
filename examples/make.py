"""Make the example files that come from data shipped with scikit-learn; see README.md here."""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

HERE = Path(__file__).parent


def out_of_fold(classifier, x, y):
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), classifier)
    return cross_val_predict(pipeline, x, y, cv=folds, method="predict_proba")


def breast_cancer():
    data = datasets.load_breast_cancer()
    malignant = 1 - data.target
    # With all 30 measurements the task is so easy that the classifiers hardly differ.
    used = ["mean texture", "mean smoothness", "mean symmetry", "mean compactness", "radius error"]
    x = data.data[:, np.isin(data.feature_names, used)]
    classifiers = {
        "logistic": LogisticRegression(),
        "forest": RandomForestClassifier(300, min_samples_leaf=5, random_state=0),
        "neighbours": KNeighborsClassifier(25),
        "naive_bayes": GaussianNB(),
    }
    forecasts = {name: out_of_fold(one, x, malignant)[:, 1] for name, one in classifiers.items()}
    columns = {name: [float(f"{p:.12g}") for p in values] for name, values in forecasts.items()}
    pl.DataFrame({"malignant": malignant, **columns}).write_csv(
        HERE / "breast_cancer_forecasts.csv"
    )


def wine():
    data = datasets.load_wine()
    names = ["first", "second", "third"]
    p = out_of_fold(LogisticRegression(), data.data[:, :3], data.target).round(4)
    columns = {"cultivar": np.array(names)[data.target], **dict(zip(names, p.T, strict=True))}
    pl.DataFrame(columns).write_csv(HERE / "wine_forecasts.csv")

    high = data.data > np.median(data.data, axis=0)
    kept = ["alcohol", "malic_acid", "ash", "magnesium", "flavanoids", "color_intensity", "hue"]
    columns = {name: high[:, data.feature_names.index(name)].astype(int) for name in kept}
    pl.DataFrame(columns).write_csv(HERE / "wine_high_low.csv")


def image():
    trees = datasets.load_sample_image("china.jpg").mean(axis=2)[299:427, 500:628]
    Image.fromarray(trees > np.median(trees)).save(HERE / "image.png")


if __name__ == "__main__":
    breast_cancer()
    wine()
    image()
