import pytest

pytest.register_assert_rewrite("kills", "studies", "support", "twins")
