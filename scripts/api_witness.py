#!/usr/bin/env python3
"""Prints a Rust module that uses every public item of some crates, and so stops compiling when one of them breaks.

The compiler is the judge, so an item may move to another crate behind a re-export, and a check needs no other tool.
This reads rustdoc's JSON, which is unstable, only when a release is pinned. It fails on what it cannot express.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any
# The path at which an item is defined. Unlike its number, this is the same in every crate's JSON.
Origin = tuple[str, ...]

# rustdoc names the module that defines a type, which is often private. Most are also at their crate's root.
PUBLIC_PATHS = {
    "tokio::runtime::handle::Handle": "tokio::runtime::Handle",
    "core::net::socket_addr::SocketAddr": "std::net::SocketAddr",
}
LIVING = "&'a "
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "UnsafeUnpin", "TrivialClone"}


def cargo(*arguments: str) -> list[Json]:
    output = subprocess.run(["cargo", *arguments], check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in output.splitlines()]


def document(name: str) -> Json:
    """Runs rustdoc on the workspace's own build, since `cargo doc` would check every dependency again."""
    [metadata] = cargo("metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple")
    built = [it for it in cargo("build", "--locked", "--workspace", "--message-format=json") if "filenames" in it]
    libraries = {it["package_id"]: it for it in built if it["target"]["kind"][0] in ("lib", "proc-macro")}
    [package] = [it["id"] for it in metadata["packages"] if it["name"] == name]
    [node] = [it for it in metadata["resolve"]["nodes"] if it["id"] == package]
    own = libraries[package]
    command = ["rustdoc", "-Zunstable-options", "--output-format=json", own["target"]["src_path"]]
    command += ["--crate-name", own["target"]["name"], "--edition", own["target"]["edition"]]
    command += ["-L", f"{metadata['target_directory']}/debug/deps"]
    command += [f'--cfg=feature="{feature}"' for feature in own["features"]]
    for dependency in node["deps"]:
        if any(it["kind"] is None for it in dependency["dep_kinds"]) and dependency["pkg"] in libraries:
            command += ["--extern", f"{dependency['name']}={libraries[dependency['pkg']]['filenames'][0]}"]
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "RUSTC_BOOTSTRAP": "1", "CARGO_PKG_VERSION": "0"}
        subprocess.run([*command, "--out-dir", folder], check=True, env=environment)
        return json.loads(next(Path(folder).glob("*.json")).read_text())


def variant(value: Json) -> tuple[str, Json]:
    """Splits one of rustdoc's enums into its name and its contents."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class Crate:
    def __init__(self, name: str, names: dict[Origin, str]) -> None:
        """`walk` adds each export's public path to `names`, which is shared with the crates that this re-exports."""
        self.rustdoc = document(name)
        self.names = names
        self.own_type = ""

    def item(self, number: int) -> Json:
        return self.rustdoc["index"][str(number)]

    def origin(self, number: int) -> Origin:
        return tuple(self.rustdoc["paths"][str(number)]["path"])

    def walk(self, number: int, path: str) -> Iterator[tuple[str, "Crate", Json]]:
        """Yields each export at or below `path`, with the crate that defines it."""
        if str(number) not in self.rustdoc["index"]:
            origin = self.origin(number)
            other = Crate(origin[0].replace("_", "-"), self.names)
            [there] = [it for it in map(int, other.rustdoc["paths"]) if other.origin(it) == origin]
            yield from other.walk(there, path)
        elif module := self.item(number)["inner"].get("module"):
            for item in map(self.item, module["items"]):
                target = item["inner"].get("use", item)
                yield from self.walk(target["id"], f"{path}::{target['name']}")
        else:
            self.names[self.origin(number)] = path
            yield path, self, self.item(number)

    def path(self, path: Json) -> str:
        parts = self.origin(path["id"])
        name = self.names.get(parts)
        if name is None:
            start = ["std", *parts[1 : 3 if parts[1] == "os" else 2]] if parts[0] in ("core", "alloc", "std") else [parts[0]]
            start = [part.removesuffix("_core") for part in start]
            name = PUBLIC_PATHS.get("::".join(parts), "::".join([*start, parts[-1]]))
        kind, arguments = variant(path["args"] or "none")
        if kind == "parenthesized":
            return f"{name}({', '.join(map(self.type, arguments['inputs']))}) -> {self.type(arguments['output'])}"
        if kind == "none":
            return name
        listed = [it.get("lifetime") or self.type(it["type"]) for it in arguments["args"]]
        listed += [f"{it['name']} = {self.type(it['binding']['equality']['type'])}" for it in arguments["constraints"]]
        return f"{name}<{', '.join(listed)}>" if listed else name

    def bounds(self, bounds: Json) -> str:
        # `use<..>` says what a type captures, and is no bound that a caller can name.
        return " + ".join(it.get("outlives") or self.path(it["trait_bound"]["trait"]) for it in bounds if "use" not in it)

    def type(self, value: Json) -> str:
        match variant(value or {"tuple": []}):
            case "resolved_path", path:
                return self.path(path)
            case "generic", "Self":
                return self.own_type
            case "generic" | "primitive", name:
                return str(name)
            case "tuple", parts:
                return f"({''.join(self.type(part) + ',' for part in parts)})"
            case "slice", inner:
                return f"[{self.type(inner)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "borrowed_ref", to:
                return f"&{to['lifetime'] or ''}{' mut' * to['is_mutable']} {self.type(to['type'])}".replace("& ", "&")
            case "dyn_trait", dynamic:
                parts = [*(self.path(it["trait"]) for it in dynamic["traits"]), dynamic["lifetime"]]
                return f"(dyn {' + '.join(filter(None, parts))})"
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
        raise NotImplementedError(value)

    def generics(self, generics: Json) -> str:
        if generics["where_predicates"]:
            raise NotImplementedError(generics)
        listed = []
        for parameter in generics["params"]:
            kind, about = variant(parameter["kind"])
            if kind == "lifetime":
                listed.append(parameter["name"])
            elif not about["is_synthetic"]:
                listed.append(f"{parameter['name']}: {self.bounds(about['bounds'])}")
        return f"<{', '.join(listed)}>" if listed else ""

    def caller(self, path: str, function: Json) -> str:
        """A function that takes the same arguments, and calls it."""
        types = [self.type(it) for _, it in function["sig"]["inputs"]]
        inputs = ", ".join(f"a{place}: {it}" for place, it in enumerate(types))
        call = f"{path}({', '.join(f'a{place}' for place in range(len(types)))})"
        header, output = function["header"], self.type(function["sig"]["output"])
        generics = self.generics(function["generics"])
        if header["is_async"]:
            call += ".await"
        if "impl " in output:
            body = f"fn is<'a>(_: {output.replace('&', LIVING)}) {{}} is({call})"
        else:
            body = f"let _: {output} = {call};"
        return f"{'async ' * header['is_async']}fn f{generics}({inputs}) {{ {body} }}"

    def fields(self, path: str, shape: Json, is_exhaustive: bool) -> Iterator[str]:
        kind, about = variant(shape)
        numbers = about if kind == "tuple" else about["fields"] if about else []
        fields = [self.item(number) for number in numbers if number is not None]
        for field in fields:
            pattern, wanted = f"{path} {{ {field['name']}: it, .. }}", self.type(field["inner"]["struct_field"])
            yield f"fn f(a: {self.own_type}) {{ if let {pattern} = &a {{ let _: &{wanted} = it; }} }}"
        is_open = len(fields) == len(numbers) and not (isinstance(about, dict) and about["has_stripped_fields"])
        if is_exhaustive and is_open:
            values = ", ".join(f"{field['name']}: any()" for field in fields)
            yield f"fn f() -> {self.own_type} {{ {path} {{ {values} }} }}"
        elif not fields and path != self.own_type:
            yield f"fn f(a: {self.own_type}) {{ if let {path} {{ .. }} = a {{}} }}"

    def implementations(self, path: str, numbers: list[int]) -> Iterator[str]:
        traits = []
        for block in (self.item(number)["inner"]["impl"] for number in numbers):
            if block["blanket_impl"] or block["is_negative"]:
                continue
            if block["trait"] is None:
                for member in map(self.item, block["items"]):
                    yield from self.uses(f"{path}::{member['name']}", member)
            elif block["trait"]["path"].split("::")[-1] not in UNSTABLE_TRAITS:
                trait, implementer = self.path(block["trait"]), self.type(block["for"])
                if trait.startswith("serde::Deserialize"):
                    trait = "serde::de::DeserializeOwned"
                if implementer.partition("<")[0] == path:
                    traits.append(trait)
                else:
                    yield f"fn f() where {implementer}: {trait} {{}}"
        yield f"fn is<T: {' + '.join(sorted(traits))}>() {{}} fn f() {{ is::<{path}>() }}"

    def uses(self, path: str, item: Json) -> Iterator[str]:
        kind, about = variant(item["inner"])
        is_exhaustive = "non_exhaustive" not in item["attrs"]
        match kind:
            case "function":
                yield self.caller(path, about)
            case "constant" | "assoc_const":
                yield f"const C: {self.type(about['type'])} = {path};"
            case "type_alias":
                names = f"<{', '.join(it['name'] for it in about['generics']['params'])}>"
                yield f"fn f{names}(a: {path}{names}) -> {self.type(about['type'])} {{ a }}"
            case "struct":
                self.own_type = path
                yield from self.fields(path, about["kind"], is_exhaustive)
                yield from self.implementations(path, about["impls"])
            case "enum":
                self.own_type = path
                variants = [self.item(number) for number in about["variants"]]
                for it in variants:
                    is_closed = "non_exhaustive" not in it["attrs"]
                    yield from self.fields(f"{path}::{it['name']}", it["inner"]["variant"]["kind"], is_closed)
                if is_exhaustive:
                    arms = " | ".join(f"{path}::{it['name']} {{ .. }}" for it in variants)
                    yield f"fn f(a: {path}) {{ match a {{ {arms} => {{}} }} }}"
                yield from self.implementations(path, about["impls"])
            case "trait":
                self.own_type = "Self"
                methods = []
                for member in map(self.item, about["items"]):
                    signature = member["inner"]["function"]["sig"]
                    inputs = ", ".join(f"{name}: {self.type(it)}" for name, it in signature["inputs"])
                    methods.append(f"fn {member['name']}({inputs}) -> {self.type(signature['output'])} {{ any() }}")
                yield f"impl {path} for Implementer {{ {' '.join(methods)} }}"
                if about["is_dyn_compatible"]:
                    yield f"fn f(_: &dyn {path}) {{}}"
            case _:
                raise NotImplementedError(f"{path} is a {kind}")


print("//! Made by scripts/pin-release. A line that does not compile is a program that today's crates have broken.\n")
print("#![allow(warnings, clippy::all)]\n")
print("struct Implementer;\nfn any<T>() -> T { unreachable!() }")
for crate in (Crate(name, {}) for name in sys.argv[1:]):
    root = crate.item(crate.rustdoc["root"])
    for public_path, definer, exported in sorted(crate.walk(root["id"], root["name"]), key=lambda export: export[0]):
        for use in definer.uses(public_path, exported):
            print(f"const _: () = {{ {use} }};")
