"""Opens a page in headless chromium, which may reach no host."""

import html
import json
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path


def title_after_loading(page):
    """The page's script leaves its findings in the title, as JSON."""
    browser = shutil.which("chromium")
    if browser is None:
        raise unittest.SkipTest("chromium is not installed")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        path.write_text(page)
        options = [
            *("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"),
            *("--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"),
            f"--user-data-dir={folder}/profile",
        ]
        command = [browser, *options, "--dump-dom", path.as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
