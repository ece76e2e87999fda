"""The scratch checkout holds exactly a commit, whatever the last check did to it."""

import os
from pathlib import Path

from runbus.node.git.check_tree import prepare, remove_tree
from support.repos import Clone


def contents(tree):
    files = [path for path in Path(tree).rglob("*") if path.is_file() or path.is_symlink()]
    named = {str(path.relative_to(tree)): path for path in files}
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(".git/")}


def test_only_what_differs_is_written_and_nothing_is_left_over(tmp_path):
    files = {"same": "s\n", "edited": "e\n", "gone": "g\n", "a/b": "b\n", "c/d": "d\n", ".gitignore": "*.o\n"}
    source, folder, outside = (
        Clone.new(tmp_path / "source", files),
        tmp_path / "scratch",
        tmp_path / "outside",
    )
    for each in (folder, outside):
        each.mkdir()
    (outside / "d").write_text("mine")

    def checked_out():
        tree = Path(prepare(f"{source.path}/.git/objects", str(folder), source.head))
        assert Clone(tree).head == source.head
        return tree

    tree = checked_out()
    was, edited = (tree / "same").stat(), (tree / "edited").stat()
    Clone(tree).write({"edited": "E\n", "x.o": "", "a/.git/HEAD": "", "locked/in/file": "", "c/d": None})
    os.utime(tree / "edited", ns=(edited.st_atime_ns, edited.st_mtime_ns))
    (tree / "locked/in").chmod(0o500)
    (tree / "c").rmdir()
    (tree / "c").symlink_to(outside)
    source.commit({"gone": None, "new": "n\n"})
    assert contents(checked_out()) == contents(source.path) and not (tree / "locked").exists()
    assert (tree / "same").stat().st_mtime_ns == was.st_mtime_ns and (outside / "d").read_text() == "mine"

    source.commit({".gitattributes": "same text eol=crlf\n"})
    assert (checked_out() / "same").read_bytes() == b"s\r\n"
    remove_tree(str(folder))
    assert not folder.exists()
