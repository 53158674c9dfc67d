"""Object stores that refuse, stall, crawl and list in no order."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mock_s3 import HANG_UP, LOCATION, Response, element, failure, noise

import fragmenta

SHORT_TIMEOUT = 0.5


def once(action, then):
    """A hook that calls `then` in place of the first request of this action on a layer."""
    unused = threading.Lock()

    def hook(request):
        if request.action == action and "/data/" in request.key and unused.acquire(blocking=False):
            return then(request)

    return hook


@pytest.mark.parametrize("refusal", [failure(409, "ConditionalRequestConflict"), failure(503, "SlowDown")])
def test_a_refused_put_is_repeated_until_it_is_stored(mock, refusal):
    table, refused = mock.connect().create_table("t", {"n": [1]}), []

    def refuse(request):
        if request.is_commit and len(refused) < 3:
            refused.append(request.key)
            return refusal

    mock.hook = refuse
    table.append({"n": [2]})
    assert len(set(refused)) == 1 and refused[0] in mock.objects
    assert mock.connect().table("t").count() == 2


def test_a_conflict_on_a_checkpoint_or_a_floor_marker_is_not_taken_for_a_stored_object(mock):
    table, refused = mock.connect().create_table("t", {"n": [1]}), set()

    def refuse_each_once(request):
        if request.is_commit and "/catalog/log/" not in request.key and request.key not in refused:
            refused.add(request.key)
            return failure(409, "ConditionalRequestConflict")
        stored.add(request.key if request.action == "put" else None)

    stored = set()
    mock.hook = refuse_each_once
    for n in range(1000):
        table.set_properties({"n": n})
        if any("/floors/" in key for key in refused):
            break
    assert any("/checkpoints/" in key for key in refused) and any("/floors/" in key for key in refused)
    assert refused <= stored and mock.connect().verify() == []


def test_a_conflict_means_that_the_name_is_taken_if_the_object_is_there(mock):
    mock.connect().create_table("t", {"n": [1]})
    mock.hook = lambda request: (
        failure(409, "Conflict") if request.action == "put" and request.key in mock.objects else None
    )
    assert mock.connect().table("t").append({"n": [2]}).version == 2


def test_google_storage_tells_a_conflict_from_a_taken_name(mock):
    options = {"google_base_url": mock.endpoint, "google_bearer_token": "static", "allow_http": "true"}
    first = fragmenta.connect("gs://mock/db", storage_options=options).create_table("t", {"n": [1]})
    second = fragmenta.connect("gs://mock/db", storage_options=options).table("t")
    steps = iter([lambda: failure(409, "Conflict"), lambda: second.append({"n": [2]}) and None])
    mock.hook = lambda request: next(steps, lambda: None)() if request.is_commit else None
    assert (first.append({"n": [3]}).version, second.count()) == (3, 3)


def test_a_commit_that_is_denied_has_a_known_outcome(mock):
    table = mock.connect().create_table("t", {"n": [1]})
    mock.take_counts()
    mock.hook = lambda request: failure(403, "ExpiredToken") if request.is_commit else None
    with pytest.raises(fragmenta.StorageError, match="403 Forbidden: ExpiredToken"):
        table.append({"n": [2]})
    assert sum(request.is_commit for request in mock.requests) == 1


def test_a_store_that_lists_in_no_order_shows_the_latest_version(mock):
    mock.is_sorted, mock.page_size = False, 7
    writer = mock.connect().create_table("t", {"n": [0]})
    reader = mock.connect().table("t")
    assert reader.count() == 1
    for n in range(30):
        writer.append({"n": [n]})
    assert reader.count() == mock.connect().table("t").count() == 31


def test_the_probe_takes_one_request_and_another_name_if_its_own_is_busy(mock):
    def probes():
        mock.take_counts()
        mock.connect().table("t").append({"n": range(20)}, rows_per_fragment=1)
        return [request.key for request in mock.requests if request.key.endswith("put-if-absent")]

    mock.connect().create_table("t", {"n": [1]})
    assert probes() == ["db/put-if-absent"]
    mock.hook = lambda request: failure(429, "SlowDown") if request.key == "db/put-if-absent" else None
    shared, first, second = probes()
    assert first == second != shared and first not in mock.objects


@pytest.mark.parametrize("action", ["put_part", "finish_upload"])
@pytest.mark.parametrize("is_abort_denied", [False, True])
def test_a_failed_upload_is_aborted_and_reports_its_own_cause(mock, action, is_abort_denied):
    refusals = {action: failure(400, "QuotaExceeded"), "abort_upload": is_abort_denied and failure(403, "Denied")}
    mock.hook = lambda request: refusals.get(request.action)
    with pytest.raises(fragmenta.StorageError, match="QuotaExceeded"):
        mock.connect().create_table("t", noise(9))
    assert mock.take_counts()["abort_upload"] == 1
    assert bool(mock.uploads) == is_abort_denied


def test_an_upload_whose_completion_is_not_answered_still_counts(mock):
    mock.hook = once("finish_upload", lambda request: mock.answer(request) and HANG_UP)
    rows = noise(9)
    mock.connect().create_table("t", rows)
    assert mock.take_counts()["finish_upload"] == 2
    assert mock.connect().table("t").scan().to_arrow().to_pydict() == rows.to_pydict()


def test_a_transfer_that_keeps_moving_outlasts_the_timeout(mock):
    step, pause = 128 << 10, SHORT_TIMEOUT / 20

    def receive(stream, length):
        steps = [min(step, length - start) for start in range(0, length, step)]
        return b"".join(time.sleep(pause) or stream.read(size) for size in steps)

    def send(stream, body):
        for start in range(0, len(body), step // 8):
            time.sleep(pause)
            stream.write(body[start : start + step // 8])

    # The kernel would grow this buffer until it holds a whole part. The client would then rightly see a silent server,
    # and not a slow link.
    mock.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, step)
    db = mock.connect(timeout=f"{SHORT_TIMEOUT}s")
    mock.receive = receive
    db.create_table("large", noise(9))
    assert mock.take_counts()["put_part"] == 2

    table = db.create_table("small", noise(0.5))
    mock.send = send
    mock.take_counts()
    table.scan().to_arrow()
    ranges = [request.headers["Range"] for request in mock.requests if "/data/" in request.key]
    assert len({each.split("-")[1] for each in ranges}) == len(ranges) > 0


@pytest.mark.parametrize("action", ["put", "start_upload", "put_part", "get"])
def test_a_request_that_is_met_with_silence_is_made_again(mock, action):
    rows = noise(9 if action in ("start_upload", "put_part") else 0.01)
    silenced = []
    mock.hook = once(action, lambda request: silenced.append(request) or mock.stay_silent())
    table = mock.connect(timeout=f"{SHORT_TIMEOUT}s").create_table("t", rows)
    assert table.scan().to_arrow()["noise"] == rows["noise"] and silenced


def test_a_response_that_falls_silent_is_resumed(mock):
    rows = noise(0.1)
    mock.connect().create_table("t", rows)

    def send_half(request):
        whole = mock.answer(request)
        return Response(whole.status, whole.body[:50_000], whole.headers | {"Content-Length": len(whole.body)})

    mock.hook = once("get", send_half)
    assert mock.connect(timeout=f"{SHORT_TIMEOUT}s").table("t").scan().to_arrow()["noise"] == rows["noise"]
    assert mock.requests[-1].headers["Range"].startswith("bytes=50000-")


def test_an_error_shows_only_the_code_and_the_message(mock):
    token = "a/session+token"
    echo = {"CanonicalRequest": "other-secret", "Token-0": token}
    for refusal, shown in [
        (
            failure(400, "InvalidToken", f"Bad token {token}.", **echo),
            "400 Bad Request: InvalidToken: Bad token <hidden>.",
        ),
        (Response(403, element("html", body="other-secret").encode()), "403 Forbidden"),
    ]:
        mock.hook = lambda request, refusal=refusal: refusal
        with pytest.raises(fragmenta.StorageError) as raised:
            mock.connect(aws_session_token=token).table_names()
        assert str(raised.value).startswith(LOCATION) and str(raised.value).endswith(f": {shown}")


def test_storage_options_overrule_the_environment(mock, other_mock, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", other_mock.endpoint)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "stale")
    db = mock.connect(aws_access_key_id="id", aws_secret_access_key="secret", aws_default_region="eu-north-1")
    table = db.create_table("t", {"n": [1]})
    table.set_properties({"global-index.external-path": "s3://mock/indexes"})
    table.create_index("i", "n")

    assert any(key.startswith("indexes/") for key in mock.objects) and not other_mock.requests
    for request in mock.requests:
        assert (
            "Credential=id/" in request.headers["Authorization"] and "/eu-north-1/" in request.headers["Authorization"]
        )
        assert "x-amz-security-token" not in request.headers


def test_the_environment_completes_an_identity_in_the_options(mock, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "current")
    mock.connect(aws_access_key_id="id").table_names()
    assert {request.headers["x-amz-security-token"] for request in mock.requests} == {"current"}


def test_an_identity_in_the_options_replaces_one_of_another_kind(mock, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "c3RhbGU=")
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT", "/no/such/file")
    mock.hook = lambda request: failure(403, "Denied", "The signature a/b+c is wrong.")

    options = {"endpoint": mock.endpoint, "account_name": "account", "sas_token": "sig=a%2Fb%2Bc", "allow_http": "true"}
    with pytest.raises(fragmenta.StorageError, match="The signature <hidden> is wrong"):
        fragmenta.connect("az://mock/db", storage_options=options).table_names()
    assert {(request.query["sig"], request.headers["Authorization"]) for request in mock.requests} == {("a/b+c", None)}

    options = {"base_url": mock.endpoint, "bearer_token": "static", "allow_http": "true"}
    with pytest.raises(fragmenta.StorageError, match="Denied"):
        fragmenta.connect("gs://mock/db", storage_options=options).table_names()
    assert "Bearer static" in {request.headers["Authorization"] for request in mock.requests}


def test_tasks_use_the_encryption_key_and_the_proxy_of_their_connection(mock, other_mock):
    class Elsewhere:
        """Runs tasks as if in a separate process, which shares no memory with this one."""

        def map(self, run, tasks):
            fragmenta._location._known_options.clear()
            return map(run, tasks)

    options = other_mock.options | {"aws_sse_kms_key_id": "alias/mine", "proxy_url": mock.endpoint}
    fragmenta.connect(LOCATION, Elsewhere(), storage_options=options).create_table("t", {"n": [1]}).create_index(
        "i", "n"
    )
    puts = [request for request in mock.requests if request.action == "put"]
    assert any("/indexes/" in request.key for request in puts) and not other_mock.requests
    assert {request.headers["x-amz-server-side-encryption-aws-kms-key-id"] for request in puts} == {"alias/mine"}


def test_tasks_go_to_the_endpoint_of_their_own_connection(mock, other_mock):
    with ThreadPoolExecutor(1) as pool:
        first, _ = (fragmenta.connect(LOCATION, pool, storage_options=each.options) for each in (mock, other_mock))
        first.create_table("t", {"n": [1]}).create_index("i", "n")
    assert not other_mock.requests
