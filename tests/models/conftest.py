import pytest

from edge_ht.models import MODEL_TYPES, available_simd, simd, use_simd


@pytest.fixture(params=MODEL_TYPES)
def kind(request):
    return request.param


@pytest.fixture(params=available_simd())
def kernel(request):
    before = simd()
    use_simd(request.param)
    assert simd() == request.param
    yield request.param
    use_simd(before)
