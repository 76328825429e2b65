import base64
import gzip
import json
import re

import pytest

from robust_bps_lib.explore import Choice, Color, Explorer, Figure, Panel, Slider

BOX = {"xlim": (0, 1), "ylim": (0, 9)}


def line(ax, slope, shift):
    ax.plot([0, 1], [shift, shift + slope], label="line")
    return {"End": shift + slope}


def build(draw=line):
    controls = {"slope": Slider("Slope", [1, 2, 3], default=2), "shift": Choice("Shift", [0, 5])}
    return Explorer(draw, [Panel(**BOX)], controls, alt="A line.", caption="It tilts.")


def test_the_page_and_the_widgets_show_the_same_frames():
    explorer = build()
    packed = re.search(r'data-frames="(.*?)"', explorer.html())[1]
    data = json.loads(gzip.decompress(base64.b64decode(packed)))
    stored = ["".join(data["pieces"][i] for i in frame) for frame in data["frames"]]
    assert [re.search("<b>(.*?)</b>", frame)[1] for frame in stored] == list("162738")
    slope, shift, picture = explorer.widget().children
    assert stored[2] in picture.value
    slope.index, shift.index = 2, 1
    assert stored[5] in picture.value


def test_a_frame_does_not_depend_on_the_frames_before_it():
    explorer = build()
    first = explorer.frame((0, 0))
    assert explorer.frame((2, 1)) != first == explorer.frame((0, 0))


def test_an_error_reaches_whoever_moves_the_widget():
    slope, *_ = build(lambda ax, slope, shift: {"y": 1 / (slope - 3)}).widget().children
    with pytest.raises(ZeroDivisionError):
        slope.index = 2


def test_axes_may_not_move():
    with pytest.raises(ValueError, match="must stay fixed"):
        build(lambda ax, slope, shift: ax.set_ylim(0, slope) and None).html()
    with pytest.raises(ValueError, match="xlim and ylim"):
        Explorer(line, [Panel()], {}, alt="", caption="")


def test_labels_stay_text():
    text = '<img src=x onerror="alert(1)">'

    def draw(ax, pick):
        ax.plot([0, 1], label=text)
        ax.text(0, 0, text)
        return {text: pick}

    controls = {"pick": Choice(text, [text, "b"])}
    page = Explorer(draw, [Panel(title=text, **BOX)], controls, alt=text, caption=text).html()
    assert "<img" not in page and "&lt;img" in page


def test_colours_are_left_to_the_theme():
    def draw(ax):
        ax.bar(["a", "b"], [1, 2], color=Color.REMEDY)

    assert "fill: var(--rb-009469)" in Figure(draw, [Panel()], alt="", caption="").html()


def test_bad_controls():
    with pytest.raises(ValueError, match="not among"):
        Slider("x", [1, 2], default=3)
    with pytest.raises(ValueError, match="distinct"):
        Slider("x", [1, 1])
    many = {name: Slider(name, range(50)) for name in ("slope", "shift")}
    with pytest.raises(ValueError, match="limit of 2,000"):
        Explorer(line, [Panel(**BOX)], many, alt="", caption="").html()
