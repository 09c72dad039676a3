import json

import pytest

from tests.coordinator.outlets.hub import open_hub
from tests.coordinator.outlets.peers import browser
from tests.fleets import made_ensemble, sources_of
from treevote.coordinator.outlets.tokens import page_address, replace_tokens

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
