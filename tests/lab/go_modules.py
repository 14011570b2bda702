"""Builds programs from Go modules, as the module proxy serves them."""

import json
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from lab.downloads import cached
from lab.system import run

BUILD_ENVIRONMENT = ("GOWORK=off", "GOFLAGS=-mod=mod -buildvcs=false", "GOGC=250")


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
    # Modules to take under the name that its go.mod requires, and not from their replacements.
    unreplaced: tuple[str, ...] = ()
    # Compiling costs the lab more than running, except for the programs that are always at work.
    busy: bool = field(default=False, repr=False)

    def source(self) -> Path:
        download = ("go", "-C", os.sep, "mod", "download", "-json", f"{self.path}@{self.version}")
        return Path(json.loads(run(*download))["Dir"])

    def program(self, package: str, test: bool = False) -> Path:
        """`go install` refuses a module that replaces others, as nearly all of these do."""
        # Ginkgo knows a compiled suite by its suffix.
        file = "program.test" if test else "program"

        def build(directory: Path) -> None:
            directory.mkdir()
            go = ("env", *BUILD_ENVIRONMENT, f"CGO_ENABLED={self.cgo:d}", "go", "-C", self.source())
            stamps = " ".join(f"-X {stamp}" for stamp in self.stamps)
            effort = "-l" if self.busy else "-N -l"
            run(
                *go,
                *(("test", "-c", "-vet=off") if test else ("build",)),
                *("-modfile", self._published_requirements(directory), "-trimpath"),
                *(f"-gcflags=all=-dwarf=false {effort}", "-gcflags=std=-dwarf=false"),
                *(f"-ldflags=-s -w {stamps}", f"-tags={self.tags}"),
                *("-o", directory / file, f"./{package}"),
            )

        name = re.sub(r"/v[0-9]+$", "", str(Path(self.path, package))).rpartition("/")[2]
        return cached(f"go-{name}-{self.version}", (self, package), build) / file

    def _published_requirements(self, directory: Path) -> Path:
        for name in ("go.mod", "go.sum"):
            shutil.copyfile(self.source() / name, directory / name)
        requirements = directory / "go.mod"
        edit = ("go", "mod", "edit")
        declared = json.loads(run(*edit, "-json", requirements))
        required = {module["Path"] for module in declared["Require"]}
        for replaced in declared.get("Replace") or []:
            name = replaced["Old"]["Path"]
            if name in self.unreplaced or (name not in required and not self.siblings):
                run(*edit, f"-dropreplace={name}", requirements)
            elif replaced["New"]["Path"].startswith("."):
                run(*edit, f"-replace={name}={name}@{self.siblings or self.version}", requirements)
        return requirements
