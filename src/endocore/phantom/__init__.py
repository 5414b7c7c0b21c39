"""A seeded, synthetic colon on which both tools are demonstrated and tested.

rng = np.random.default_rng(0)
wall = make_wall(rng)                     # an RGB tile to paint on
scene = Scene(rng, frames=300, fps=10, size=(160, 128), wall=wall)
picture = scene.mask(defocus(scene.render(0), 2))
"""

from endocore.image.effects import add_bubbles, add_stool, defocus, motion_blur
from endocore.image.noise import smooth_noise
from endocore.phantom.scene import Scene
from endocore.phantom.textures import make_wall

__all__ = [
    "Scene",
    "add_bubbles",
    "add_stool",
    "defocus",
    "make_wall",
    "motion_blur",
    "smooth_noise",
]
