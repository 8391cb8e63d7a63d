"""Each scenario has one cluster and one stack. Its files run in the order of their numbers, and the stack moves on
as they do."""

import pytest

pytest.register_assert_rewrite("conformance.harness", "conformance.operators.placement")
