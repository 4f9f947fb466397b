import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from etude import EtudeClassifier, EtudeRegressor
from samples import QUICK, fruit

X, Y = fruit().drop(columns="ripe"), fruit().ripe


def test_the_default_classifier_is_cross_validated_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), EtudeClassifier(epochs=20))
    assert is_classifier(pipeline)
    assert cross_val_score(pipeline, *load_iris(return_X_y=True), cv=3).mean() > 0.88


def test_a_fitted_classifier_is_pickled_and_cloned():
    classifier = EtudeClassifier(QUICK, random_state=1).fit(X, Y)
    expected, pickled, twin = classifier.predict_proba(X), pickle.dumps(classifier), clone(classifier)
    assert classifier.classes_.tolist() == ["no", "yes"]
    assert ((expected[:, 1] > 0.5) == (Y == "yes")).mean() == classifier.score(X, Y) > 0.9
    assert b"etude._" not in pickled
    del classifier
    assert (pickle.loads(pickled).predict_proba(X) == expected).all()
    with pytest.raises(NotFittedError):
        twin.predict(X)
    assert (twin.fit(X, Y).predict_proba(X) == expected).all()
    assert (twin.set_params(random_state=2).fit(X, Y).predict_proba(X) != expected).any()


def test_labels_that_look_missing_and_a_column_named_y_are_kept_apart():
    labels = np.array(["", "NA", "?"])[np.digitize(X["size"], [45, 55])]
    rows = X.rename(columns={"size": "y"})
    assert EtudeClassifier(QUICK).fit(rows, labels).score(rows, labels) > 0.85


def test_a_grid_search_takes_sparse_columns():
    encoder = make_column_transformer(
        (OneHotEncoder(), ["colour"]), remainder="passthrough", sparse_threshold=1
    )
    grid = {"etudeclassifier__learning_rate": [1e-7, 0.02]}
    search = GridSearchCV(make_pipeline(encoder, EtudeClassifier(QUICK)), grid, cv=2).fit(X, Y)
    assert search.best_params_ == {"etudeclassifier__learning_rate": 0.02}


@pytest.mark.parametrize("slopes", [[3, -1], [[3, 1], [-1, 2]]])
def test_a_regressor_gives_the_shape_of_its_targets(slopes):
    x = np.random.default_rng(0).integers(0, 4, (300, 2))
    regressor = EtudeRegressor(QUICK).fit(x, x @ slopes)
    assert regressor.predict(x).shape == (x @ slopes).shape
    assert regressor.score(x, x @ slopes) > 0.95
    with pytest.raises(ValueError, match="expecting 2 features"):
        regressor.predict(x[:, :1])


def test_every_numeric_column_of_a_frame_is_a_number():
    frame = X.assign(**{"n=\x851": range(300)}, code=np.arange(300) % 3, few=np.arange(300) % 4)
    inputs = EtudeClassifier(QUICK, set={"few.type": "category"}).fit(frame, Y).run_.inputs
    assert {feature["name"]: feature["type"] for feature in inputs} == {
        "size": "number",
        "n=\x851": "number",
        "code": "number",
        "few": "category",
        "colour": "category",
    }


def test_rows_count_by_their_weight():
    x, y = np.random.default_rng(0).normal(size=(300, 1)), np.arange(300) % 2 * 10.0
    regressor = EtudeRegressor(QUICK).fit(x, y, sample_weight=np.where(y, 9, 1))
    assert regressor.predict(x).mean() == pytest.approx(9, abs=1)
    with pytest.raises(ValueError, match="weight zero"):  # scikit-learn's checks look for these words
        regressor.fit(x, y, sample_weight=np.zeros(300))


def test_a_frame_with_numbered_columns_is_a_matrix():
    x, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40.0)
    fitted = [EtudeRegressor(QUICK).fit(data, y).predict(data) for data in (x, pd.DataFrame(x))]
    np.testing.assert_array_equal(*fitted)
