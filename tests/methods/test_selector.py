import pytest
import torch
from torch.nn import functional as F

from enso.errors import ConfigError
from enso.methods.selector import COLLAPSES, AnswerSelector, Debate

WIDTH, OPTIONS = 8, 3


@pytest.fixture
def debate():
    torch.manual_seed(0)
    return Debate(
        hypotheses=torch.randn(2, 2 * OPTIONS, WIDTH),
        options=torch.randn(2, OPTIONS, WIDTH),
        question=torch.randn(2, WIDTH),
        align=torch.eye(OPTIONS).repeat(2, 2, 1),
        polarity=torch.tensor([1.0, -1.0]).repeat_interleave(OPTIONS).expand(2, -1),
        has_hypothesis=torch.ones(2, 2 * OPTIONS, dtype=torch.bool),
        has_option=torch.ones(2, OPTIONS, dtype=torch.bool),
    )


@pytest.mark.parametrize("collapse", COLLAPSES)
def test_padding_changes_no_result(debate, collapse):
    selector = AnswerSelector(WIDTH, collapse).eval()
    padded = Debate(
        torch.cat([debate.hypotheses, 99 * torch.randn(2, 3, WIDTH)], 1),
        torch.cat([debate.options, 99 * torch.randn(2, 2, WIDTH)], 1),
        debate.question,
        F.pad(debate.align, (0, 2, 0, 3), value=1),
        F.pad(debate.polarity, (0, 3), value=-1),
        F.pad(debate.has_hypothesis, (0, 3)),
        F.pad(debate.has_option, (0, 2)),
    )
    torch.testing.assert_close(selector(padded).exp(), F.pad(selector(debate).exp(), (0, 2)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("collapse", COLLAPSES)
def test_reordering_options_reorders_the_probabilities(debate, collapse):
    selector, order = AnswerSelector(WIDTH, collapse).eval(), [2, 0, 1]
    probabilities = selector(debate).exp()
    reordered = debate._replace(options=debate.options[:, order], align=debate.align[..., order])
    assert probabilities.std() > 0.01
    torch.testing.assert_close(selector(reordered).exp(), probabilities[:, order], atol=1e-4, rtol=1e-4)


def test_a_missing_question_is_a_clear_error(debate):
    with pytest.raises(ConfigError, match="needs a question"):
        AnswerSelector(WIDTH)(debate._replace(question=None))
    assert AnswerSelector(WIDTH, use_question=False)(
        debate._replace(question=None)
    ).exp().sum().item() == pytest.approx(2)


def test_with_all_phases_zero_the_coherent_sum_is_its_control(debate):
    coherent, control = AnswerSelector(WIDTH, "phases").eval(), AnswerSelector(WIDTH, "in_phase").eval()
    control.load_state_dict(coherent.state_dict(), strict=False)
    assert not torch.allclose(coherent(debate), control(debate), atol=0.01)
    for parameter in (*coherent.phase.parameters(), coherent.attack_phase):
        parameter.detach().zero_()
    torch.testing.assert_close(coherent(debate), control(debate))
