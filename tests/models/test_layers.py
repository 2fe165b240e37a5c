import pytest
import torch

from squadtune.models.layers import Dropout


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0, 0.01, 0.25, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate, dtype):
    torch.manual_seed(0)
    dropout, x = Dropout(), (torch.rand(1001, 333) + 1).to(dtype).requires_grad_()
    dropout.set_dropout(rate)
    (y := dropout(x)).sum().backward()
    dropped = (y == 0).flatten()
    assert y.dtype == dtype and torch.equal(x.grad == 0, y == 0)
    assert dropped.float().mean().item() == pytest.approx(rate, abs=0.003)
    assert (dropped[1:] & dropped[:-1]).float().mean().item() == pytest.approx(rate**2, abs=0.003)
    assert y.float().mean().item() == pytest.approx(1.5, rel=0.02)
