import pytest

from okstra.contracts.planning import Stage
from okstra.planning.rules.surfaces import detect_surfaces, surfaces_of_paths
from tests.planning.rules.edited import stage


@pytest.mark.parametrize(
    ("path", "kinds"),
    [
        ("src/api/orders.py", ["external-interface"]),
        ("src/OrderController.java", ["external-interface"]),
        ("wire/*.proto", ["external-interface"]),
        ("db/migrations/", ["stored-data"]),
        ("lib/mutex.go", ["concurrency"]),
        ("src/OAuth2Client.ts", ["security"]),
        ("api/auth.py", ["external-interface", "security"]),
        (".env.production", ["configuration"]),
        ("src/author.py", []),
        ("src/rapid/capital.py", []),
        ("package-lock.json", []),
        ("tests/api/test_auth.py", []),
        ("src/auth.test.ts", []),
        ("docs/configuration.md", []),
    ],
)
def test_paths(path, kinds):
    assert surfaces_of_paths([path]) == [(kind, path) for kind in kinds]


@pytest.mark.parametrize(
    ("action", "surfaces"),
    [
        ("Add an Endpoint.", [("external-interface", "endpoint")]),
        ("Run ALTER\n TABLE orders", [("stored-data", "alter table")]),
        ("Take a row lock, then a mutex", [("concurrency", "row lock")]),
        ("Hash the password", [("security", "password")]),
        ("Read an environment variable", [("configuration", "environment variable")]),
        ("Index the tokens of the model, and lock the table's header row", []),
        ("Rename endpoint_count, as in tests/webhooks.py and password.md", []),
    ],
)
def test_words(action, surfaces):
    assert detect_surfaces(Stage.model_validate(stage(1, steps=[{"action": action}]))) == surfaces


@pytest.mark.parametrize(
    ("path", "surfaces"), [("api/", [("external-interface", "api/")]), ("tests/", [])]
)
def test_paths_outweigh_words(path, surfaces):
    keys = {"writePaths": [path], "steps": [{"action": "Call the endpoint."}]}
    assert detect_surfaces(Stage.model_validate(stage(1, **keys))) == surfaces
