"""Grade ulcerative colitis in colonoscopy video with the Mayo endoscopic subscore."""

import lazy_loader

from endocore.errors import InputError

# `__init__.pyi` lists the names. Each loads on first use, so only those who need torch wait for it.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["InputError"]


def __dir__() -> list[str]:
    return __all__
