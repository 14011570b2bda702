"""Builds programs from Go modules, as the module proxy serves them."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from lab.downloads import cached
from lab.system import run

BUILD_ENVIRONMENT = ("GOWORK=off", "GOFLAGS=-mod=mod -buildvcs=false", "GOGC=250")
# Compiling takes the lab longer than running, so only the standard library is inlined.
COMPILER_FLAGS = ("-gcflags=all=-dwarf=false -l", "-gcflags=std=-dwarf=false")


@dataclass(frozen=True)
class Module:
    path: str
    version: str
    # What the linker sets, as `package.variable=value`: programs report their version from these.
    stamps: tuple[str, ...] = ()
    # The published version of the modules that its go.mod takes from its own repository.
    siblings: str = ""
    tags: str = ""
    cgo: bool = False

    def source(self) -> Path:
        download = ("go", "-C", os.sep, "mod", "download", "-json", f"{self.path}@{self.version}")
        return Path(json.loads(run(*download))["Dir"])

    def program(self, package: str, test: bool = False) -> Path:
        """`go install` refuses a module that replaces others, as nearly all of these do."""

        def build(directory: Path) -> None:
            directory.mkdir()
            go = ("env", *BUILD_ENVIRONMENT, f"CGO_ENABLED={self.cgo:d}", "go", "-C", self.source())
            stamps = " ".join(f"-X {stamp}" for stamp in self.stamps)
            run(
                *go,
                *(("test", "-c", "-vet=off") if test else ("build",)),
                *("-modfile", self._published_requirements(directory), "-trimpath"),
                *(*COMPILER_FLAGS, f"-ldflags=-s -w {stamps}", f"-tags={self.tags}"),
                *("-o", directory / "program", f"./{package}"),
            )

        name = re.sub(r"/v[0-9]+$", "", str(Path(self.path, package))).rpartition("/")[2]
        return cached(f"go-{name}-{self.version}", (self, package), build) / "program"

    def _published_requirements(self, directory: Path) -> Path:
        for name in ("go.mod", "go.sum"):
            shutil.copyfile(self.source() / name, directory / name)
        requirements = directory / "go.mod"
        edit = ("go", "mod", "edit")
        for replaced in json.loads(run(*edit, "-json", requirements)).get("Replace") or []:
            name = replaced["Old"]["Path"]
            if replaced["New"]["Path"].startswith("."):
                run(*edit, f"-replace={name}={name}@{self.siblings or self.version}", requirements)
        return requirements
