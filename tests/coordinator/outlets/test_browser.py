import json

import pytest

from tests.coordinator.outlets.hub import WINDOW_MS, open_hub, open_room, scene_at
from tests.coordinator.outlets.peers import browser
from tests.fleets import made_ensemble, sources_of
from treevote.coordinator.outlets.tokens import page_address, replace_tokens
from treevote.protocol.timeline import Example

pytestmark = pytest.mark.slow


def says(selector, words):
    return f"document.querySelector({selector!r}).innerText.includes({json.dumps(words)})"


async def test_an_operator_on_a_phone_signs_in_watches_names_a_state_and_starts_a_run(tmp_path):
    async with browser(tmp_path) as tab, open_hub(tmp_path, sources_of(made_ensemble(3)), http="0") as hub:
        await hub.learn()
        await tab.resize(360)
        for domain in ("Network", "Runtime"):
            await tab.call(f"{domain}.enable")
        await tab.call("Page.navigate", url=f"{hub.url}#token=wrong")
        await tab.until(says("#trouble", "That token is wrong"))
        await tab.call("Page.navigate", url=page_address(hub.state))
        await tab.until(says("#now h1", "state 0") + " && document.readyState === 'complete'")
        assert await tab.value("location.href") == hub.url

        await tab.value("document.querySelector('#names [name=name]').focus()")
        await tab.call("Input.insertText", text="half typed")
        await hub.service.name(1, "busy")
        await hub.decide(2)
        await tab.until(says("#now h1", "state 2"))
        assert await tab.value("document.activeElement.value") == "half typed"

        await tab.fill_in("#names form:nth-of-type(3) [name=name]", "<b>x</b>")
        await tab.until(f"{says('#now h1', '<b>x</b>')} && {says('#timeline', '<b>x</b>')}")
        assert (await (await hub.ask("GET", "api/timeline")).json())["windows"][-1]["name"] == "<b>x</b>"
        assert await tab.value("document.documentElement.scrollWidth") <= 360

        await tab.fill_in("#run [name=window]", "")
        await tab.until(says("#run output", "need a window"))
        await tab.value("document.querySelector('#run [name=live]').click()")
        await tab.fill_in("#run [name=k]", "4")
        await tab.until(says("#runs", "4 clusters of 300 objects"))

        replace_tokens(hub.state)
        await hub.decide(1)
        await tab.until(says("h1", "Sign in"))
        asked = [
            each["params"]["request"]["url"] for each in tab.events if each["method"] == "Network.requestWillBeSent"
        ]
        assert asked
        assert all(url.startswith((hub.url, "data:")) for url in asked)
        assert not [each for each in tab.events if each["method"] == "Runtime.exceptionThrown"]


async def test_on_a_phone_an_operator_teaches_learns_accepts_a_held_back_run_and_goes_back(tmp_path):
    async with browser(tmp_path) as tab, open_room(tmp_path) as hub:
        await tab.resize(360)
        await tab.call("Emulation.setTimezoneOverride", timezoneId="Asia/Kathmandu")  # not the coordinator's
        await tab.call("Page.navigate", url=page_address(hub.state))
        await tab.until(says("#progress", "Run 1 labels") + " && document.readyState === 'complete'")
        assert await tab.value("[...document.querySelectorAll('.about')].every(p => /High|Low/.test(p.innerText))")

        windows = list(await hub.service.timeline())
        start_ms, stop_ms = await tab.value("[axis().start, axis().stop]")
        scenes = "".join(str(scene_at(each.start_ms)) for each in windows)
        first = scenes.index("2" * 18)
        since_ms, until_ms = windows[first + 2].start_ms, windows[first + 16].start_ms
        await tab.drag(
            "#plot svg", *((at - start_ms) / (stop_ms - start_ms) for at in (since_ms, until_ms)), by="touch"
        )
        await tab.type("<b>meeting")
        await tab.until(says("#examples", "<b>meeting"))
        (example,) = await hub.service.examples()
        assert (example.since_ms, example.until_ms) == pytest.approx((since_ms, until_ms), abs=2 * WINDOW_MS)

        await tab.click("#run button")
        await tab.until(says("#progress", "Run 2 labels"))
        named = [(each.name == "<b>meeting") == (scene_at(each.start_ms) == 2) for each in await hub.service.timeline()]
        assert sum(named) > 0.98 * len(named)

        await tab.drag("#plot svg", 1.01, by="touch")  # just beside the newest window
        await tab.until(says("#why", "confidence"))

        await tab.click("#examples button")
        await tab.until("!document.querySelector('#examples li')")
        for number, name in (await hub.service.states()).items():
            await hub.service.name(number, name or f"other {number}")
        await tab.fill_in("#run [name=k]", "2")
        await tab.until(says("#held", "Run 3 is held back"))
        assert hub.service.live.plan.run == 2
        assert await tab.value("document.documentElement.scrollWidth") <= 360
        await tab.click("#held button")
        await tab.until(says("#progress", "Run 3 labels") + " && byId('held').hidden")
        await tab.click("#progress button")
        await tab.until(says("#progress", "Run 2 labels"))


async def test_the_current_state_is_corrected_and_a_stretch_is_chosen_by_keys_or_mouse(tmp_path):
    async with browser(tmp_path) as tab, open_hub(tmp_path, http="0") as hub:
        await hub.learn([0, 1, 2] * 10)
        current = await hub.service.current()
        await tab.call("Page.navigate", url=page_address(hub.state))
        await tab.until(says("#now h1", "state 2") + " && document.readyState === 'complete'")
        await tab.click("#wrong")
        await tab.type("cleaning")
        await tab.until(says("#examples", "cleaning"))

        await tab.value("byId('plot').focus()")
        await tab.press("ArrowLeft")
        await tab.until(says("#why", "was state 1"))
        await hub.decide(0)  # the chart is drawn anew, and keeps the focus and the choice
        await tab.until(says("#now h1", "state 0"))
        for _ in range(2):
            await tab.press("ArrowLeft", with_shift=True)
        await tab.press("Enter")
        await tab.type("lunch")
        await tab.until(says("#examples", "lunch"))
        await tab.drag("#plot svg", 5.5 / 31, 4 / 31, 2.5 / 31)
        await tab.type("night")
        await tab.until(says("#examples", "night"))
        assert await hub.service.examples() == [
            Example("cleaning", current.start_ms, current.start_ms + WINDOW_MS),
            Example("lunch", current.start_ms - 3 * WINDOW_MS, current.start_ms),
            Example("night", current.start_ms - 27 * WINDOW_MS, current.start_ms - 23 * WINDOW_MS),
        ]
