"""The text of a formula is multiplied out as R does it, or refused."""

import pymc as pm
import pytest

import pymc_recurrent as pr
from pymc_recurrent.graph.formulas import Formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("~ a + b", "a b"),
        ("a*b + b:a", "a b a:b"),
        ("(a + b + c)**2 - b:c", "a b c a:b a:c"),
        ("a/b", "a a:b"),
        ("(a + b)/c", "a b a:b:c"),
        ("0 + a - 1", "a"),
        ("ph.ecog + np.log( x+1 )", "ph.ecog log(x + 1)"),
        ("`body mass`:I((a+b)*c)", "body mass:I((a + b) * c)"),
        ("I(x1e3 * 1e-3) + `2e3`", "I(x1e3 * 0.001) 2e3"),
        ("(x | g)", "1|g x|g"),
        ("(0 + x | g) + (x - 1 | h)", "x|g x|h"),
        ("(1 | g/h)", "1|g 1|g:h"),
    ],
)
def test_products(text, expected):
    formula = Formula(text, None, {})
    assert " ".join(map(str, formula.common + formula.grouped)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("body mass", "'mass' is out of place"),
        ("`body mass", "backtick is not closed"),
        ("y ~ x", "leave out the left side"),
        ("x + 1 | g", "in brackets"),
        ("age^2", r"powers with \*\*"),
        ("age**2", r"I\(age \*\* 2\)"),
        ("age > 60", r"I\(age > 60\)"),
        ("a - b", "removes b"),
        ("2 * a", "2 is not a column"),
        ("a:(1 | g)", "can only be added"),
        ("(1 | log(g))", "only columns"),
        ("arm[B]", "one level of a factor"),
        ("", "cannot be read"),
        ("a +", "cannot be read"),
    ],
)
def test_text_that_would_be_misread_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        pr.formula(text)


def test_priors_name_terms_in_any_spelling():
    prior = pm.Normal.dist()
    keys = ["b:a", "(1 | g)", "x | g", "body mass"]
    formula = Formula("a:b + `body mass` + (x | g)", None, dict.fromkeys(keys, prior))
    assert list(map(str, formula.priors)) == ["a:b", "1|g", "x|g", "body mass"]
    with pytest.raises(ValueError, match="Did you mean 'treat'"):
        pr.formula("treat", priors={"treatt": prior})
    with pytest.raises(TypeError, match="offset"):
        pr.formula("treat", priors={"treat": 0.5})
