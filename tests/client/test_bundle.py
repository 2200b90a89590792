import os
import zipfile

import pytest

from catalog.client.bundle import pack
from catalog.errors import InvalidInput, NotFound, TooLarge
from catalog.sources.spec import parse_source

WANTED = {"model.py": "", "nets/block.py": "", "nets/token.py": "", "data/tokenizer.json": "{}"}
UNWANTED = {
    ".env": "KEY=1",
    ".git/config": "",
    ".aws/credentials": "",
    "env3/pyvenv.cfg": "",
    "env3/lib/thing.py": "",
    "nets/__pycache__/block.pyc": "",
    "deploy/server.pem": "",
    "deploy/id_ed25519": "",
    "secrets/db.txt": "",
    "secrets.py": "",
    "hf_token.txt": "",
    "prod.env": "",
    "gcp-project.json": '{"private_key": "-----BEGIN PRIVATE KEY-----"}',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def packed(tmp_path):
    def packed(source, weights=False, start=tmp_path):
        bundle = pack(parse_source(source), start, tmp_path, weights)
        with zipfile.ZipFile(bundle.path) as archive:
            assert sorted(archive.namelist()) == sorted(bundle.names)
        return bundle

    return packed


def test_a_folder_goes_without_secrets_or_environments(tmp_path, packed):
    project = write(tmp_path / "project", WANTED | UNWANTED)
    bundle = packed(f"{project}:model.py:build")
    assert bundle.names == sorted(WANTED)
    assert bundle.left_out["env3/"] == "a virtual environment"
    assert bundle.left_out["gcp-project.json"] == "holds a private key"


def test_a_zip_is_sifted_the_same_way(tmp_path, packed):
    with zipfile.ZipFile(tmp_path / "project.zip", "w") as archive:
        for name, text in (WANTED | UNWANTED).items():
            archive.writestr(name, text)
    assert sorted(packed(f"{tmp_path}/project.zip:model.py:build").names) == sorted(WANTED)


def test_links_and_pipes_lead_nowhere_else(tmp_path, packed):
    project = write(tmp_path / "project", {"model.py": "", ".env": "KEY=1"})
    (tmp_path / "outside.txt").write_text("private")
    (project / "out.txt").symlink_to(tmp_path / "outside.txt")
    (project / "settings.txt").symlink_to(".env")
    (project / "loop").symlink_to(".")
    (project / "same.py").symlink_to("model.py")
    os.mkfifo(project / "pipe")
    assert packed(f"{project}:model.py:build").names == ["model.py", "same.py"]


def test_ignore_files_leave_out_and_bring_back(tmp_path, packed):
    files = dict.fromkeys(["model.py", "w.pt", "old.pt", "notes.md", "sub/local.yaml", "a.key"], "")
    rules = {
        ".gitignore": "*.pt\n",
        "sub/.gitignore": "local.yaml\r\n",
        ".catalogignore": "*.md\n!w.pt\n!a.key\n!.git\n",
        ".git/HEAD": "",
    }
    project = write(tmp_path / "project", files | rules)
    assert packed(f"{project}:model.py:build").names == ["a.key", "model.py", "w.pt"]


def test_a_file_brings_only_the_code_that_it_imports(tmp_path, packed):
    files = {
        "model.py": "import torch\nfrom nets.block import Block\nimport secrets",
        "nets/block.py": "def later():\n    import helpers",
        "nets/big.bin": "",
        "helpers.py": "import model",
        "train.py": "",
        "secrets.py": "",
    }
    bundle = packed(f"{write(tmp_path / 'project', files)}/model.py:build")
    assert bundle.names == ["helpers.py", "model.py", "nets/block.py"]
    assert list(bundle.left_out) == ["secrets.py"]


def test_a_file_brings_its_package_and_what_the_working_folder_has(tmp_path, packed):
    files = {
        "src/ranker/__init__.py": "",
        "src/ranker/model.py": "from .blocks import Block\nimport numpy",
        "src/ranker/blocks.py": "import settings",
        "settings.py": "",
        "numpy/notes.py": "",
        "other.py": "",
    }
    bundle = packed("src/ranker/model.py:build", start=write(tmp_path / "project", files))
    assert bundle.names == sorted(files.keys() - {"numpy/notes.py", "other.py"})
    assert str(bundle.source) == "src/ranker/model.py:build"


def test_a_hugging_face_folder_sends_its_config_alone(tmp_path, packed):
    files = dict.fromkeys(["config.json", "model.safetensors", "modeling_x.py", "model.bin"], "{}")
    source = f"hf:{write(tmp_path / 'tiny', files)}"
    assert packed(source).names == ["config.json"]
    assert packed(source, weights=True).names == ["config.json", "model.safetensors"]


def test_the_same_files_give_the_same_bytes(tmp_path, packed):
    project = write(tmp_path / "project", WANTED)
    first = packed(f"{project}:model.py:build").path.read_bytes()
    os.utime(project / "model.py", (0, 0))
    assert packed(f"{project}:model.py:build").path.read_bytes() == first


def test_faults_name_the_fix(tmp_path, packed, monkeypatch):
    project = write(tmp_path / "project", WANTED | {".gitignore": "nets/", "junk.zip": "no"})
    with pytest.raises(NotFound, match=r"Nearest: .*model\.py"):
        packed(f"{project}/modle.py:build")
    with pytest.raises(NotFound, match=r"Nearest: model\.py"):
        packed(f"{project}:modle.py:build")
    with pytest.raises(NotFound, match="add the line !nets/"):
        packed(f"{project}:nets/block.py:build")
    with pytest.raises(InvalidInput, match="not a folder or a readable zip"):
        packed(f"{project}/junk.zip:model.py:build")
    monkeypatch.setenv("CATALOG_ARCHIVE_BYTES", "1")
    with pytest.raises(TooLarge, match=r"Most are in data .*\.catalogignore"):
        packed(f"{project}:model.py:build")
