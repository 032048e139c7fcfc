import timm
import torch

from wsod.networks.attention import MIN_VARIANCE, AttentionTap


@torch.no_grad()
def test_the_tap_gives_the_moments_of_the_last_blocks_attention():
    torch.manual_seed(0)
    shape = {"patch_size": 4, "embed_dim": 16, "depth": 3, "num_heads": 2, "reg_tokens": 2, "dynamic_img_size": True}
    model, pixels = timm.models.VisionTransformer(16, **shape).eval(), torch.randn(2, 3, 12, 20)
    model.blocks[-1].attn.qkv.weight *= 30
    before, tap, maps = model.forward_features(pixels), AttentionTap(model), []
    model.blocks[-1].attn.attn_drop.register_forward_hook(lambda _, __, output: maps.append(output))
    products = []
    model.blocks[-1].attn.qkv.register_forward_hook(lambda _, __, output: products.append(output))
    tap.start(5, 3, pixels)
    assert torch.allclose(model.forward_features(pixels), before, atol=1e-4)

    weights = maps[0][:, :, 3:, 3:] / maps[0][:, :, 3:, 3:].sum(-1, keepdim=True)
    places = torch.cartesian_prod(torch.arange(3.0), torch.arange(5.0)).flip(1)
    variance = weights @ places**2 - (weights @ places) ** 2 + MIN_VARIANCE
    expected = torch.cat([weights @ places - places, variance.log() / 2], dim=-1).transpose(1, 2)
    assert torch.allclose(tap.finish(), expected, atol=1e-3)

    tap.start(5, 3, pixels)
    tap.read_products(*products[0].chunk(3, dim=2)[:2], 2)
    assert torch.allclose(tap.finish(), expected, atol=1e-3)
