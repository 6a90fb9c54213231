"""Two separate real Dask clusters, on loopback and with no dashboards."""

import os
import signal
import time
import traceback
from contextlib import nullcontext
from functools import partial
from unittest.mock import Mock

import duckdb
import numpy as np
import pandas
import psutil
import pytest

import gcmpc
from gcmpc.cluster import dask_pool
from gcmpc.cluster.dask_pool import local_client, remote_client
from gcmpc.cluster.dispatcher import Dispatcher
from gcmpc.errors import Failure, InputError, PeerError
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.tree.training import TreeTraining
from gcmpc.version import VERSION
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.scoring import Scoring
from tests.support import (
    ROOT,
    finish,
    free_port,
    make_parties,
    run_clis,
    run_sessions,
    start_cli,
)
from tests.tree.trees import opened, plain_tree, random_tables, settings_of

ROWS = 300
A, B = random_tables(1, ROWS, classes=3)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def clients():
    with local_client(2) as a, local_client(2) as b:
        yield a, b


def write_parquet(folder, cells, files=2):
    folder.mkdir()
    frame = pandas.DataFrame(cells)
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        duckdb.from_df(frame.iloc[rows]).write_parquet(str(folder / f"{index}.parquet"))
    return folder


def trainer(cluster, table, **options):
    columns = OwnColumns(
        label="label" if "label" in table else None, key=Key(("id",)) if "id" in table else None
    )
    return lambda session: TreeTraining(table, columns, settings_of(**options), site=cluster).run(
        session
    )


def test_a_worker_is_killed_in_the_middle_and_the_tree_is_that_of_one_process(
    clients, tmp_path, monkeypatch, caplog
):
    clusters = [Site().with_workers(client, 60) for client in clients]
    workers, follow, killed = clients[1].run(os.getpid), Dispatcher._follow, []

    def kill_at_the_second_level(dispatcher, tasks, report):
        pair = next(iter(tasks))
        if pair.slot.worker in workers and pair.steps == 2 and not killed:
            killed.append(len(pair.batches[0]))
            os.kill(workers[pair.slot.worker], signal.SIGKILL)
        return follow(dispatcher, tasks, report)

    monkeypatch.setattr(Dispatcher, "_follow", kill_at_the_second_level)
    tables = clusters[0].open_table(write_parquet(tmp_path / "a", A)), as_table(B)
    models = run_sessions(
        *(trainer(c, t, max_depth=4) for c, t in zip(clusters, tables, strict=True))
    )
    assert opened(models).as_json() == plain_tree(A, B, max_depth=4).as_json()
    assert killed == [128]
    assert caplog.text.count("Starting afresh on 128 rows") == 2
    assert clusters[0].dispatcher.bytes_moved == clusters[1].dispatcher.bytes_moved > 0


def test_the_classifier_takes_a_client_and_the_paillier_engine_runs_on_it(clients):
    a, b = (pandas.DataFrame({name: cells[name] for name in names}) for cells, names in
            ((A, ["a_count"]), (B, ["b_flag", "label"])))  # fmt: skip

    def party(client, x, y=None):
        def play(session):
            tree = gcmpc.TreeClassifier(session, max_depth=2, client=client).fit(x, y)
            return tree.export(proba=True), tree.predict(x, to="both").tolist()

        return play

    parties = party(None, a), party(clients[1], b[["b_flag"]], b["label"])
    (tree, predicted), theirs = run_sessions(*parties)
    expected = plain_tree(dict(a), dict(b), max_depth=2)
    assert tree.as_json() == expected.as_json()
    assert predicted == theirs[1] == expected.predict(as_table(a.join(b))).indices.tolist()


def test_rows_matched_by_identifier_are_trained_predicted_and_scored_as_in_one_process(
    clients, tmp_path, monkeypatch
):
    monkeypatch.setattr("gcmpc.table.formats.parquet.PIECE_CELLS", 600)
    order = np.random.default_rng(0).permutation(ROWS)
    cells = [
        {name: np.asarray(column)[rows] for name, column in (own | {"id": range(ROWS)}).items()}
        for own, rows in ((A, np.arange(20, ROWS)), (B, order[:-20]))
    ]
    clusters = [Site().with_workers(client, 60) for client in clients]
    folders = [write_parquet(tmp_path / role, own) for role, own in zip("ab", cells, strict=True)]

    def party(cluster, table):
        def play(session):
            model = trainer(cluster, table, max_depth=3)(session)
            found = Prediction(model, table, Ids(), "both", proba=True, site=cluster).run(session)
            score = Scoring(model, table, Ids(), "both", full=False, site=cluster).run(session)
            return model.view(), found.columns(table, ("id",)), score

        return play

    spread = run_sessions(
        *(party(c, c.open_table(f)) for c, f in zip(clusters, folders, strict=True))
    )
    assert spread == run_sessions(*(party(Site(), as_table(own)) for own in cells))
    assert spread[0][2].rows > 200


def test_a_file_that_a_worker_cannot_read_is_named_and_the_peer_stops(clients, tmp_path):
    cluster = Site().with_workers(clients[0], 60)
    table = cluster.open_table(write_parquet(tmp_path / "a", A))
    (tmp_path / "a" / "1.parquet").unlink()
    a, b = run_sessions(trainer(cluster, table), trainer(Site(), as_table(B)), errors=True)
    assert isinstance(a, InputError)
    assert "1.parquet" in a.message
    assert isinstance(b, PeerError)
    assert "parquet" not in str(b)


def test_a_worker_with_another_version_is_named(clients):
    def set_version(version):
        gcmpc.version.VERSION = version

    worker = min(clients[0].nthreads())
    clients[0].run(set_version, "0.0.0", workers=[worker])
    try:
        with pytest.raises(InputError, match=f"{worker} has gcmpc 0.0.0") as caught:
            Site().with_workers(clients[0], 60)
    finally:
        clients[0].run(set_version, VERSION)
    assert caught.value.kind is Failure.CLUSTER


def test_a_paused_cluster_is_not_waited_for(clients):
    def set_status(status, dask_worker):
        dask_worker.status = type(dask_worker.status)[status]

    pool = dask_pool.DaskPool(clients[0], 0.5)
    clients[0].run(set_status, "paused")
    try:
        with pytest.raises(InputError, match="Dask has paused the worker"):
            list(pool.map(abs, [-1]))
    finally:
        clients[0].run(set_status, "running")


def test_local_clusters_listen_on_loopback_alone(clients):
    processes = [psutil.Process(), *map(psutil.Process, clients[0].run(os.getpid).values())]
    sockets = [sock for process in processes for sock in process.net_connections()]
    assert {sock.laddr.ip for sock in sockets if sock.status == "LISTEN"} == {"127.0.0.1"}
    assert clients[0].scheduler.address.startswith("tls://")


def test_local_workers_leave_ctrl_c_to_their_coordinator(clients):
    assert set(clients[0].run(signal.getsignal, signal.SIGINT).values()) == {signal.SIG_IGN}


def test_a_task_stays_on_its_worker_and_its_failure_stays_out_of_dasks_log(clients):
    pool = dask_pool.DaskPool(clients[0], 10)
    slot = pool.slots()[0]
    failing = pool.submit(slot, int, "a secret")
    with pytest.raises(InputError, match="a worker failed"):
        failing.result()
    assert failing.future.status == "finished"
    record = clients[0].cluster.scheduler.tasks[failing.future.key]
    assert (record.worker_restrictions, record.loose_restrictions) == ({slot.worker}, False)
    assert not record.retries


@pytest.mark.parametrize(
    ("address", "exposed"),
    [("tcp://192.0.2.1:1", True), ("tls://192.0.2.1:1", False), ("tcp://localhost:1", False)],
)
def test_a_cluster_that_crosses_a_network_without_tls_is_refused(address, exposed, monkeypatch):
    def cluster(scheduler, *workers):
        threads = dict.fromkeys(workers, 1)
        answers = {"nthreads.return_value": threads, "run.return_value": {}}
        return Mock(status="running", **answers, **{"scheduler.address": scheduler})

    monkeypatch.setattr("gcmpc.cluster.dask_pool._RemoteClient", connect := Mock())
    for use in (
        partial(dask_pool.DaskPool, cluster(address), 10),
        partial(dask_pool.DaskPool, cluster("tcp://127.0.0.1:1", address), 10),
        lambda allowed: remote_client(address, [None] * 3, 1, allowed).__enter__(),
    ):
        with pytest.raises(InputError, match="--allow-unencrypted") if exposed else nullcontext():
            use(False)
        assert connect.called <= (not exposed)
        use(True)


@pytest.fixture
def commands(tmp_path):
    """Each party's `tree train`. alice listens and has the Parquet folder."""
    write_parquet(tmp_path / "a", A)
    pandas.DataFrame(B).to_csv(tmp_path / "b.csv", index=False)
    own = ["a", "--model=a.model"], ["b.csv", "--model=b.model", "--label=label"]
    return [
        [
            "tree",
            "train",
            *arguments,
            *peers,
            "--engine=ot",
            "--max-depth=2",
            "--json",
            "--allow-small",
        ]
        for arguments, peers in zip(own, make_parties(tmp_path), strict=True)
    ]


@pytest.fixture
def without_dask(tmp_path):
    (tmp_path / "site").mkdir()
    blocked = "import sys; sys.modules.update(dask=None, distributed=None)"
    (tmp_path / "site" / "sitecustomize.py").write_text(blocked)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(ROOT)])}


def test_a_running_cluster_under_tls_works_with_a_peer_that_has_no_dask(
    clients, commands, without_dask, tmp_path
):
    security, options = clients[0].security, [f"--scheduler={clients[0].scheduler.address}"]
    for name, pem in {
        "ca-file": security.tls_ca_file,
        "cert": security.tls_client_cert,
        "key": security.tls_client_key,
    }.items():
        (tmp_path / name).write_text(pem)
        options.append(f"--tls-{name}={name}")
    alice = start_cli(*commands[0], *options, cwd=tmp_path)
    address = f"--worker-address=127.0.0.1:{free_port()}"
    bob = start_cli(*commands[1], address, cwd=tmp_path, env=without_dask)
    results = [finish(party).json for party in (alice, bob)]
    assert [(result["rows"], result["nodes"]) for result in results] == [(ROWS, 7)] * 2


def test_a_missing_dask_is_named_and_the_peer_stops(commands, without_dask, tmp_path):
    alice, bob = run_clis(
        [*commands[0], "--workers=2"], commands[1], cwd=tmp_path, env=without_dask
    )
    assert (alice.status, bob.status) == (2, 3)
    assert "gcmpc[cluster]" in alice.stderr
    assert "its cluster failed" in bob.stderr


def test_an_absent_scheduler_is_named_and_the_peer_stops(commands, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    options = f"--scheduler={address}", "--timeout=2"
    alice, bob = run_clis([*commands[0], *options], commands[1], cwd=tmp_path)
    assert (alice.status, bob.status) == (2, 3)
    assert f"cannot reach the Dask scheduler at {address}" in alice.stderr
    assert "Traceback" not in alice.stderr


def test_a_client_that_cannot_start_is_closed():
    with (
        pytest.raises(InputError, match="--tls-ca-file") as caught,
        remote_client(f"tls://127.0.0.1:{free_port()}", [None] * 3, 1),
    ):
        pass
    frames = traceback.walk_tb(caught.value.__context__.__traceback__)
    clients = {frame.f_locals.get("self") for frame, _ in frames if frame.f_code.co_name == "start"}
    assert [client.status for client in clients] == ["closed"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_local_workers_end_with_their_coordinator(commands, tmp_path, ending):
    alice = start_cli(*commands[0], "--workers=1", cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    while "waiting for" not in (line := alice.stderr.readline()):
        assert line
    workers = psutil.Process(alice.pid).children(recursive=True)
    alice.send_signal(ending)
    finish(alice)
    assert workers
    deadline = time.monotonic() + 60
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
