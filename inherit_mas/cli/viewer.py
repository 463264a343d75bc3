"""`ui` and `report`."""

import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inherit_mas.cli.options import DEFAULT_STORE, StoreFile, open_store, require_writable, store_flag
from inherit_mas.cli.terminal import complain, say, write_out


def ui(
    port: Annotated[
        int, Option(metavar="N", min=0, max=65_535, help="The port to listen on, or 0 for any free one.")
    ] = 0,
    open_browser: Annotated[bool, Option("--open/--no-open", help="Open the page in a browser.")] = True,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Look at runs and their lineages in a browser. It is read-only, and follows a run while it goes."""
    import webbrowser

    from inherit_mas.report.viewer.server import Viewer
    from inherit_store.store import locate

    if locate(store).exists() or str(store) == ":memory:":
        open_store(store).close()
    else:
        complain(f"There is no store at {store} yet. The page shows the first run when it begins.")
    flag = store_flag(store) and store_flag(store.expanduser().absolute())  # it may be pasted in another folder
    with Viewer(store, port, flag) as viewer, suppress(KeyboardInterrupt):
        say(viewer.url)
        sys.stdout.flush()
        complain("Whoever has this address can read the store from this machine. Ctrl-C stops the viewer.")
        if open_browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[viewer.single_use_url()], daemon=True).start()
        viewer.serve_forever()


def report(
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")],
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Run ids or prefixes. Default: the latest.")
    ] = None,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Write the viewer's pages for these runs as one HTML file that needs no server and no network."""
    from inherit_mas.report.lookup import find_run
    from inherit_mas.report.viewer import page

    require_writable(out, store)
    with open_store(store) as opened:
        run_ids = dict.fromkeys(find_run(opened, prefix) for prefix in runs or [""])
        # Only the file's name: the folders of its owner's machine do not belong in a report.
        text = page.report(opened, list(run_ids), store_flag(store) and store_flag(Path(store.name)))
    write_out(text, out)
