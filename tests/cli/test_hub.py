"""`etude download`, against a mock hub."""

import fcntl
import json
import random
import shutil
import signal
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

from mock_hub import Hub, etag_of, use_hub
from support import PATIENCE, etude, refused, room_for, start, wait_until

MODEL = "acme/tiny"
WEIGHTS = random.Random(0).randbytes(200_000)
FILES = {"config.json": b'{"model_type": "bert"}', "model.safetensors": WEIGHTS, "tokenizer.json": b"{}"}
HOME = Path("hf/hub/models--acme--tiny")
BLOB = HOME / "blobs" / etag_of("model.safetensors", WEIGHTS)
PARTIAL = BLOB.with_suffix(".incomplete")
TOKEN = "hf_madeUpForThisTest"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as hub, Hub() as hub.store:
        use_hub(hub, tmp_path / "hf", monkeypatch)
        hub.publish(MODEL, FILES)
        yield hub


def download(name=MODEL):
    folder = Path(etude("download", name).stdout.strip())
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def failure(name=MODEL):
    message = etude("download", name, status=1).stderr.splitlines()[-1]
    assert not BLOB.exists()
    return message


def in_turn(server, *changes):
    """Sets fields of the replies to the server's next downloads."""
    waiting = list(changes)

    def tamper(request, reply):
        if request.method == "GET" and waiting:
            vars(reply).update(waiting.pop(0))

    server.tamper = tamper


def change_headers(server, file, headers, status=None):
    def tamper(request, reply):
        if request.file == file:
            reply.headers |= headers
            reply.status = status or reply.status

    server.tamper = tamper


def ranges(server):
    return [request.headers.get("Range") for request in server.downloads()]


def sharded(*names):
    index = {"weight_map": {f"w{number}": name for number, name in enumerate(names * 2)}}
    return {"config.json": b"{}", "model.safetensors.index.json": json.dumps(index).encode()}


def test_nothing_is_downloaded_twice_and_the_cache_serves_offline(hub, monkeypatch):
    hub.publish(MODEL, FILES | {"pytorch_model.bin": b"not needed"})
    assert download() == FILES
    hub.requests.clear()
    result = json.loads(etude("download", MODEL, "--json").stdout)
    assert result["files"] == [{"name": name, "bytes": len(content)} for name, content in FILES.items()]
    assert not hub.downloads()
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert download() == FILES
    assert "HF_HUB_OFFLINE is set; run `etude download acme/other`" in refused("download", "acme/other")
    assert "run `etude download acme/other@v2`" in refused("download", "acme/other@v2")
    assert not hub.requests


@pytest.mark.large
def test_the_cache_is_shared_with_huggingface_hub(hub):
    import huggingface_hub as theirs

    options = {"cache_dir": "hf/hub", "endpoint": hub.url, "token": False}
    theirs.hf_hub_download(MODEL, "model.safetensors", **options)
    hub.store.requests.clear()
    assert download() == FILES
    assert not hub.store.downloads()
    for name, content in FILES.items():
        assert (
            Path(theirs.hf_hub_download(MODEL, name, local_files_only=True, **options)).read_bytes()
            == content
        )
    assert theirs.try_to_load_from_cache(MODEL, "generation_config.json", "hf/hub") is theirs._CACHED_NO_EXIST
    scanned = theirs.scan_cache_dir("hf/hub")
    assert (scanned.warnings, scanned.size_on_disk) == ([], sum(map(len, FILES.values())))


def test_a_revision_moves_only_once_all_of_its_files_are_here(hub):
    first = hub.publish(MODEL, FILES, "refs/pr/1")
    download()
    newer = FILES | {"config.json": b"{}", "tokenizer.json": b"[]"}
    hub.publish(MODEL, newer)
    change_headers(hub, "tokenizer.json", {}, status=400)
    assert "HTTP status 400" in etude("download", MODEL, status=1).stderr
    assert (HOME / "refs/main").read_text() == first
    change_headers(hub, "", {})
    assert download() == newer
    assert download(f"{MODEL}@{first}") == download(f"{MODEL}@refs/pr/1") == FILES
    assert len(hub.store.downloads()) == 1
    assert "no revision 'v9'" in refused("download", f"{MODEL}@v9")


def test_shards_are_fetched_and_hashes_hold_at_every_length_of_the_last_block(hub):
    shards = {f"part-{size}.safetensors": WEIGHTS[:size] for size in (0, 1, 55, 56, 63, 64, 65, 119, 120)}
    files = (
        sharded(*shards) | shards | {"tokenizer.json": WEIGHTS[:47], "tokenizer_config.json": WEIGHTS[:48]}
    )
    hub.publish(MODEL, files)
    assert download() == files


def test_pickles_are_refused_without_being_fetched(hub):
    hub.publish(MODEL, {"config.json": b"{}", "pytorch_model.bin": b"a program"})
    assert "only as a pickle (pytorch_model.bin)" in refused("download", MODEL)
    assert [request.file for request in hub.downloads()] == ["config.json"]
    hub.publish(MODEL, {"config.json": b"[]"})
    assert "has neither model.safetensors nor" in refused("download", MODEL)


def test_a_broken_transfer_goes_on_where_it_ended(hub):
    in_turn(hub.store, {"sent": 50_000}, {"status": 503}, {"sent": 70_000})
    assert download() == FILES
    assert ranges(hub.store) == [None, "bytes=50000-", "bytes=50000-", "bytes=120000-"]


def test_a_server_may_ignore_the_range(hub):
    in_turn(hub.store, {"sent": 50_000}, {"status": 200, "body": WEIGHTS, "headers": {}})
    assert download() == FILES
    assert len(hub.store.downloads()) == 2


def test_an_interrupted_download_is_resumed_by_the_next_command(hub):
    pause = threading.Event()
    in_turn(hub.store, {"sent": 80_000, "pause": pause})
    with start("download", MODEL) as process:
        wait_until(lambda: PARTIAL.exists() and PARTIAL.stat().st_size == 80_000, process)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 128 + signal.SIGINT
    pause.set()
    assert download() == FILES
    assert ranges(hub.store) == [None, "bytes=80000-"]


def test_a_failed_write_names_its_file_and_the_next_command_goes_on_from_it(hub):
    for room, name in [(10, "config.json"), (70_000, "model.safetensors")]:
        message = etude("download", MODEL, status=1, **room_for(room)).stderr.splitlines()[-1]
        assert f"cannot download {name}" in message
        assert message.endswith(".incomplete: File too large")
    assert not BLOB.exists()
    assert download() == FILES
    assert ranges(hub.store) == [None, "bytes=70000-"]


@pytest.mark.parametrize("left", [b"junk", bytes(len(WEIGHTS)), WEIGHTS + b"more"], ids=len)
def test_a_damaged_part_from_before_is_replaced(hub, left):
    PARTIAL.parent.mkdir(parents=True)
    PARTIAL.write_bytes(left)
    assert download() == FILES
    assert ranges(hub.store)[-1] is None


def test_a_mirror_without_hashes_gets_a_warning(hub):
    change_headers(hub, "config.json", {"ETag": '"5f3a-16"'})
    assert "no hash for config.json, so only its size is checked" in etude("download", MODEL).stderr
    assert download() == FILES


def test_wrong_content_never_enters_the_cache(hub):
    hub.store.blobs[BLOB.name] = WEIGHTS[:-1] + bytes([WEIGHTS[-1] ^ 1])
    assert "model.safetensors of acme/tiny from 127.0.0.1" in (message := failure())
    assert "does not match its hash" in message
    hub.store.blobs[BLOB.name] = WEIGHTS + b"!"
    assert "more than the file's 200000 bytes" in failure()
    assert not PARTIAL.exists()
    shutil.rmtree("hf")
    in_turn(hub, *[{"body": FILES["config.json"].upper()}] * 2)
    assert "config.json" in (message := failure())
    assert "does not match its hash" in message


@pytest.mark.large
def test_a_silent_server_is_tried_again_and_a_failing_one_is_given_up(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    pause = threading.Event()
    in_turn(hub.store, {"sent": 0, "pause": pause}, *[{"status": 500}] * 9)
    assert "HTTP status 500" in failure()
    assert len(hub.store.downloads()) == 5
    pause.set()


@pytest.mark.large
def test_a_slow_download_shows_its_progress_and_waits_as_long_as_it_is_asked_to(hub):
    pause = threading.Event()
    in_turn(hub.store, {"status": 429, "headers": {"Retry-After": 1}}, {"sent": 100_000, "pause": pause})
    with start("download", MODEL) as process:
        assert any("HTTP status 429; trying again in 1 s" in line for line in process.stderr)
        assert any("model.safetensors: 50%" in line for line in process.stderr)
        pause.set()
        assert process.wait(PATIENCE) == 0


def test_a_second_process_waits_for_the_first(hub):
    lock = Path("hf/hub/.locks", HOME.name, f"{BLOB.name}.lock")
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = start("download", MODEL)
        assert any("waiting for another process" in line for line in process.stderr)
        BLOB.write_bytes(WEIGHTS)
    folder = process.communicate(timeout=PATIENCE)[0].strip()
    assert Path(folder, "model.safetensors").read_bytes() == WEIGHTS
    assert not hub.store.downloads()


@pytest.mark.parametrize("place", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone_and_is_never_shown(hub, monkeypatch, place):
    Path("hf").mkdir()
    Path("hf/token").write_text(f"{TOKEN}\n" if place == "file" else "hf_older")
    if place == "variable":
        monkeypatch.setenv("HF_TOKEN", TOKEN)
    in_turn(hub.store, {"status": 403})
    shown = [etude("download", MODEL, status=2), etude("download", MODEL)]
    assert {request.headers.get("Authorization") for request in hub.requests} == {f"Bearer {TOKEN}"}
    assert [request.headers.get("Authorization") for request in hub.store.requests] == [None, None]
    written = [path.read_text(errors="replace") for path in Path("hf/hub").rglob("*") if path.is_file()]
    for text in [*written, *(done.stdout + done.stderr for done in shown)]:
        assert TOKEN not in text
        assert "s3cr3t" not in text


def test_the_token_follows_a_redirect_within_the_hub_but_never_comes_back_from_elsewhere(hub, monkeypatch):
    def tokens_at_the_store():
        shutil.rmtree("hf", ignore_errors=True)
        hub.requests.clear()
        assert download() == FILES
        return [request.headers.get("Authorization") for request in hub.requests if "/store/" in request.path]

    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.blobs = hub.store.blobs
    inside = f"/store/{BLOB.name}/weights"
    change_headers(hub.store, "model.safetensors", {"Location": hub.url + inside}, status=307)
    assert tokens_at_the_store() == [None]
    change_headers(hub, "model.safetensors", {"Location": inside})
    assert tokens_at_the_store() == [f"Bearer {TOKEN}"]


def test_a_token_cannot_add_headers(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\r\nX-More: 1")
    assert refused("download", MODEL).endswith("the token in HF_TOKEN has a character that no token has")
    assert not hub.requests


def test_redirects_end_and_stay_on_the_web(hub):
    Path("local").write_bytes(WEIGHTS)
    change_headers(hub, "model.safetensors", {"Location": Path("local").resolve().as_uri()})
    assert "not https" in failure()
    change_headers(hub, "model.safetensors", {"Location": "model.safetensors"})
    assert "redirects more than" in failure()


@pytest.mark.parametrize("header", ["X-Repo-Commit", "ETag"])
def test_no_header_leads_out_of_the_cache(hub, header):
    for name in ("../../../../escaped", "..", str(Path("escaped").resolve())):
        change_headers(hub, "config.json", {header: name})
        assert f"no valid {header}" in failure()
    assert not [path for path in Path().rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "name", ["../../../../x.safetensors", "/x.safetensors", "x.bin", "x?.safetensors", 7]
)
def test_no_index_leads_out_of_the_cache(hub, name):
    hub.publish(MODEL, sharded(name))
    assert "the shard of 'w0' is not a safetensors file beside the index" in refused("download", MODEL)
    assert not [request for request in hub.requests if request.file.startswith("x")]


def test_wrong_names_are_explained(hub):
    for name in ("../up", "a/b/c", "./missing", "a b", "a/..", "a--b", "acme/tiny@../x", "acme/tiny@"):
        assert "is neither a folder nor a model's name" in refused("download", name)
    assert not hub.requests
    assert "no such model or folder, or the model is private and needs a token" in refused(
        "download", "acme/other"
    )
    change_headers(hub, "config.json", {"X-Error-Code": "GatedRepo"}, status=403)
    assert "accept its terms" in refused("download", MODEL)


def test_the_cache_s_variables(hub, monkeypatch, tmp_path):
    monkeypatch.delenv("HF_HOME")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HF_ENDPOINT", f"{hub.url}/")
    for variable, value, cache in [
        ("HOME", tmp_path, ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", tmp_path / "x", "x/huggingface/hub"),
        ("HF_HOME", "~/h", "h/hub"),
        ("HF_HUB_CACHE", tmp_path / "c", "c"),
    ]:
        monkeypatch.setenv(variable, str(value))
        assert etude("download", MODEL).stdout.startswith(f"{tmp_path / cache / HOME.name}/snapshots/")


def test_a_proxy_is_used_unless_the_host_is_exempt(hub, monkeypatch):
    with Hub() as proxy:
        proxy.publish(MODEL, FILES)
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert download() == FILES
        assert not hub.requests
        proxy.requests.clear()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert download() == FILES
        assert not proxy.requests


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_certificates_are_checked_and_https_is_never_left(hub, monkeypatch):
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=mock"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with Hub(tls) as secure:
        secure.publish(MODEL, FILES)
        monkeypatch.setenv("HF_ENDPOINT", secure.url)
        assert "certificate" in failure()
        assert not secure.requests
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        secure.store = hub.store
        assert "not https" in failure()
        secure.store = secure
        assert download() == FILES
