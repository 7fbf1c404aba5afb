"""For models with `images`. SmolVLM-256M-Instruct is enough: docs/files.md says how to serve it."""

import pytest
from PIL import Image, ImageDraw

from swarm.config.load import load_config
from tests.support.pictures import saved

pytestmark = pytest.mark.timeout(1800)


@pytest.mark.parametrize(("word", "color"), [("WALNUT", "red"), ("HARBOUR", "blue")])
def test_it_describes_a_photo_that_was_taken_sideways(site, live, word, color):
    live({"tools": []})
    if not load_config(site.config).models["default"].sees_images:
        pytest.skip("the model has no `images`")
    sign = Image.new("RGB", (3000, 2000), color)
    ImageDraw.Draw(sign).text((1500, 1000), word, "white", anchor="mm", font_size=500)
    (tags := Image.Exif())[0x0112] = 6
    (site.folder / "IMG_1.jpg").write_bytes(saved(sign.rotate(90, expand=True), "jpeg", exif=tags))
    prompt = "Describe this image: its background color, and the word on it."
    print(answer := site.cli("run", prompt, "--attach", "IMG_1.jpg", timeout=1700).stdout.lower())
    assert word.lower() in answer and color in answer
