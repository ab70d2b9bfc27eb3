"""Chromium without a driver. Nothing that it opens can reach a network."""

import html
import json
import re
import shutil
import subprocess

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = (
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--allow-file-access-from-files",
)


def chromium(page, profile, *flags):
    command = [CHROMIUM, *_FLAGS, f"--user-data-dir={profile}", *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def measured(folder, frames, function):
    """What a JavaScript function says of each (page, width, colour scheme), opened in a frame with scripts off."""
    tags = []
    for page, width, scheme in frames:
        style = f"width: {width}px; color-scheme: {scheme}"
        tags.append(f'<iframe sandbox="allow-same-origin" src="{page.as_uri()}" style="{style}"></iframe>')
    script = f"""onload = () => {{
        const results = [...document.querySelectorAll("iframe")].map(frame => ({function})(frame.contentDocument));
        document.querySelector("pre").textContent = JSON.stringify(results);
    }}"""
    harness = folder / "harness.html"
    harness.write_text(f"<!doctype html><pre></pre>{''.join(tags)}<script>{script}</script>")
    dumped = chromium(harness, folder / "profile", "--dump-dom")
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dumped, re.DOTALL)[1]))
