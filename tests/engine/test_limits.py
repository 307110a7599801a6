import pytest

from gprep.engine import limits
from gprep.engine.engine import Engine
from gprep.units import parse_size


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"own": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64))
    return write


def test_a_containers_limits_may_be_set_above_it(cgroups):
    cgroups("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000", "a/memory.max": str(1 << 30)})
    assert (Engine().threads, Engine().memory) == (3, 1 << 29)


def test_the_limit_at_which_the_kernel_throttles_counts(cgroups):
    cgroups("0::/a", {"a/memory.max": "max", "a/memory.high": str(1 << 30)})
    assert Engine().memory == 1 << 29


def test_old_style_cgroups(cgroups):
    quota = {"cpu,cpuacct/a/cpu.cfs_quota_us": "200000", "cpu,cpuacct/a/cpu.cfs_period_us": "100000"}
    cgroups("2:cpu,cpuacct:/a\n1:memory:/a", quota | {"memory/a/memory.limit_in_bytes": str(1 << 30)})
    assert (limits.available_threads(), limits.available_memory()) == (2, 1 << 30)


def test_slurm(cgroups, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "300")
    assert (limits.available_threads(), limits.available_memory()) == (4, 1200 << 20)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    assert limits.available_memory() == 1000 << 20


@pytest.mark.parametrize(
    ("text", "size"), [("2GiB", 2**31), ("2G", 2**31), ("2GB", 2 * 10**9), ("1.5 kib", 1536), (7, 7)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


def test_huge_pages_go_by_the_flags_of_the_mapping(tmp_path, monkeypatch):
    text = "1000-3000 rw-p 0 00:00 0\nAnonymous: 8 kB\nVmFlags: rd wr\nf000-ff000 rw-p 0 00:00 0\nVmFlags: rd hg\n"
    (tmp_path / "smaps").write_text(text)
    monkeypatch.setattr(limits, "OWN_MAPPINGS", tmp_path / "smaps")
    assert [limits.has_huge_pages(address) for address in (0x2000, 0x5000, 0xF000)] == [False, False, True]
