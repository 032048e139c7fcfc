import pytest
import torch
from torch import nn

from wsod.networks.devices import fast_dtype
from wsod.networks.int8.attention import attend
from wsod.networks.int8.integers import IntegerLinear, IntegerMlp, by_head
from wsod.networks.onnx_graph import Graph
from wsod.networks.self_check import relative_error as error

bfloat16 = pytest.mark.skipif(fast_dtype(torch.device("cpu")) != torch.bfloat16, reason="needs bfloat16 instructions")


@pytest.mark.parametrize(
    ("shape", "n_keys", "size"), [((2, 3, 50, 16), 70, 1), ((1, 3, 700, 8), 700, 3), ((1, 1, 4, 8), 1, 99)]
)
def test_cached_attention_is_attention(shape, n_keys, size):
    torch.manual_seed(0)
    queries, (keys, values) = (
        (size * torch.randn(shape)).bfloat16(),
        torch.randn(2, *shape[:2], n_keys, shape[3]).bfloat16(),
    )
    expected = torch.nn.functional.scaled_dot_product_attention(
        queries.float(), keys.float(), values.float(), scale=0.3
    )
    assert (attend(queries, keys, values, 0.3) - expected.transpose(1, 2)).abs().mean() < 0.005


@bfloat16
@torch.no_grad()
def test_each_token_keeps_its_own_precision():
    torch.manual_seed(0)
    linear = nn.Linear(40, 24)
    tokens = (torch.randn(2, 5, 40) * torch.logspace(-2, 2, 5)[:, None] + 1).bfloat16()
    tokens[0, 0], tokens[0, 1] = 0, 7
    found = by_head(IntegerLinear(linear).of(tokens), 2, 8).permute(1, 2, 0, 3).flatten(2)
    assert max(map(error, found.flatten(0, 1), linear(tokens.float()).flatten(0, 1), strict=True)) < 0.02


@bfloat16
@torch.no_grad()
def test_the_integer_mlp_is_the_plain_one():
    torch.manual_seed(0)
    norm, first, second, gains = nn.LayerNorm(33), nn.Linear(33, 70), nn.Linear(70, 33), 10 * torch.randn(33)
    norm.weight.uniform_(-3, 3), norm.bias.normal_()
    norm.weight[0] = norm.bias[0] = first.weight[1] = first.weight[:, 2] = 0
    tokens = torch.randn(9, 33).bfloat16()
    expected = tokens + gains * second(nn.functional.gelu(first(norm(tokens.float()))))
    IntegerMlp(norm, first, second, gains).add_to(tokens)
    assert error(tokens, expected) < 0.02


def test_onnx_products_neither_overflow_nor_lose_small_tokens():
    torch.manual_seed(0)
    weights, signs = torch.ones(32, 128), torch.rand(4, 128).round() * 2 - 1
    tokens = torch.cat([torch.ones(1, 128), signs]) * torch.tensor([500.0, 1, 2, 3, 4])[:, None]
    weights[1:] = torch.randn(31, 128)
    graph = Graph()
    output = graph.linear_by_token(graph.input("tokens", tokens.shape), weights, torch.zeros(32), signed=True)
    (found,) = graph.program([output])({"tokens": tokens})
    assert max(map(error, found, tokens @ weights.T, strict=True)) < 0.03
