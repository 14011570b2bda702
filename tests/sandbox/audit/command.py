"""One run of kedger, as a test has announced it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.audit import preview
from sandbox.audit.preview import Preview


@dataclass
class Command:
    line: str
    stdout: Path
    existing: set[str]
    """The ids, ARNs and names of what was there when it began."""
    violations: list[str] = field(default_factory=list)
    made: set[tuple[str, str]] = field(default_factory=set)
    """The kind and name of what it has set out to create."""
    unseen_members: set[tuple[str, str]] = field(default_factory=set)
    """By cluster id, etcd members that it took down and has not seen running since."""
    printed: str = ""
    preview: Preview = field(default_factory=Preview)
    _size: int = 0

    def runs(self, words: str) -> bool:
        return bool(re.search(rf"(^| ){words}( |$)", self.line))

    @property
    def deletes_cluster(self) -> bool:
        """`delete -f` does if its files hold a Cluster, and then says that it lists again."""
        return self.runs("delete cluster") or (self.runs("delete -f") and self.preview.lists_again)

    def read_output(self) -> None:
        if self.stdout.stat().st_size != self._size:
            data = self.stdout.read_bytes()
            self._size, self.printed = len(data), data.decode(errors="replace")
            self.preview = preview.parse(self.printed)
