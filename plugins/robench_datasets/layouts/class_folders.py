"""Reading clouds that are sorted into class folders, or whose file names start with the class.

The splits may be given by `train` and `test` folders, or by lists of files. A key is a file's path
relative to the dataset's folder.
"""

import logging
import re
from collections import Counter, defaultdict
from pathlib import PurePosixPath

from robench import Axis, Dataset, RobenchError, did_you_mean, registry
from robench.io import FORMATS, Tree, files_of, stack_size
from robench_datasets.layouts.layout import Layout, Options, Sample
from robench_datasets.layouts.naming import class_named, split_named
from robench_datasets.sources import lists

Keys = list[PurePosixPath]

_CLASS_LIST = re.compile(r"(.+_)?(shape_names|class_?names|classes|categories)\.(txt|csv)", re.I)
_SPLIT_LIST = re.compile(r"(?:(.+)_)?(test|train|val)(?:_files|_list)?\.txt", re.I)
_LISTS = (_CLASS_LIST, _SPLIT_LIST, re.compile(r"filelist\.txt"))
_DERIVED_FILE_NAME = re.compile(r"(.*\d)_[a-z]+")
_TEXT = {".txt", ".csv", ".tsv"}
_UNSUPPORTED_SUFFIXES = {".e57", ".fbx", ".dae", ".3ds", ".vtk", ".bin"}
_UNSUPPORTED_SUFFIXES |= {".gz", ".zip", ".pkl", ".pt", ".mat", ".part", ".partial", ".crdownload"}
_IGNORED_SUFFIXES = {".mtl", ".png", ".jpg", ".jpeg", ".bmp", ".json", ".md", ".pdf", ".py", ".seg"}

logger = logging.getLogger("robench")


def class_folders(tree: Tree, options: Options) -> Layout:
    tree = _without_outer_folder(tree)
    keys = cloud_keys(tree)
    if not keys:
        raise RobenchError(f"{tree.path}: no cloud or mesh in it; {_formats()}")
    files = {key: files_of(tree.files[key]) for key in keys}
    _check_other_files(tree, keys, {str(file) for each in files.values() for file in each[1:]})
    keys = _without_copies(tree, keys)
    named, notes = _classes_of(tree, keys, options.label)
    prefix, listing = _split_list(tree, options)
    chosen = _listed(tree, listing, keys) if listing else _in_split(tree, keys, options.split)

    # Collect the classes of all splits, so that a class has the same label in each.
    classes = _class_list(tree, prefix) if not options.label else ()
    classes = classes or tuple(
        sorted({Dataset.plain_name(n): n for n in sorted(named.values())}.values())
    )
    numbers = {Dataset.plain_name(name): number for number, name in enumerate(classes)}
    wanted = registry.card("datasets", options.card)["classes"] if options.card else classes
    # For a subset such as ModelNet10 of ModelNet40, convert only the subset's classes.
    kept = set(map(Dataset.plain_name, wanted)) if len(wanted) < len(classes) else set(numbers)
    samples, stems = [], Counter(key.stem for key in chosen)
    for key in chosen:
        if (name := Dataset.plain_name(named[key])) not in numbers:
            raise RobenchError(
                f"{tree.files[key]}: its class '{named[key]}' is not in the list of classes "
                f"{did_you_mean(named[key], classes)}"
            )
        if name in kept:
            name_or_path = key.stem if stems[key.stem] == 1 else str(key)
            samples.append(Sample(name_or_path, numbers[name], files[key]))

    suffixes = {key.suffix.lower() for key in chosen}
    if prefix.startswith("modelnet") and suffixes == {".txt"}:
        return Layout(tree.name, classes, samples, up="y", mirrored=True, keep_first_points=True)
    is_modelnet_meshes = (options.card or tree.name).lower().startswith(
        "modelnet"
    ) and suffixes == {".off"}
    up = "z" if is_modelnet_meshes else _up_axis_of_formats(tree, suffixes, options)
    return Layout(tree.name, classes, samples, up=up, notes=notes)


def cloud_keys(tree: Tree) -> Keys:
    """The files that hold clouds. Text files next to the class folders are treated as lists."""
    keys = [key for key in tree.files if key.suffix.lower() in FORMATS]
    if tree.path.is_file() and tree.path in tree.files.values():
        return keys
    keys = [key for key in keys if not _CLASS_LIST.fullmatch(key.name)]
    deepest = max((len(_non_split_folders(key)) for key in keys), default=0)
    return [
        key
        for key in keys
        if _non_split_folders(key)
        or key.suffix.lower() not in _TEXT
        or not (deepest or _SPLIT_LIST.fullmatch(key.name))
    ]


def _without_outer_folder(tree: Tree) -> Tree:
    """Descend into a single folder that holds all the class folders. Skip any clouds outside it."""
    keys = cloud_keys(tree)
    top_level = [key for key in keys if not key.parent.parts]
    nested = [key for key in keys if key.parent.parts]
    tops = {key.parts[0] for key in nested}
    if (
        len(tops) != 1
        or split_named(top := min(tops))
        or max(len(_non_split_folders(k)) for k in keys) < 2
    ):
        return tree
    if len(top_level) >= len(nested):
        return tree
    _warn_of(tree, top_level, f"lie beside the folder {top}, and were not read")
    beside = {key: tree.files[key] for key in tree.files.keys() - top_level if not key.parent.parts}
    inside = {key.relative_to(top): file for key, file in tree.files.items() if key.parts[0] == top}
    return _without_outer_folder(tree._replace(files=dict(sorted(beside.items())) | inside))


def _without_copies(tree: Tree, keys: Keys) -> Keys:
    """Leave out files that repeat a folder's samples in another format, as in AdvPC's ModelNet40.

    Such a file is the only one of its format in the folder. Either it holds as many clouds as there
    are other files, or it is named after a sample, as `lamp_0028_norm.obj` is after
    `lamp_0028.ply`.
    """
    by_folder: dict[PurePosixPath, Keys] = defaultdict(list)
    for key in keys:
        by_folder[key.parent].append(key)
    copies = []
    for inside in by_folder.values():
        suffixes = Counter(key.suffix for key in inside)
        single_of_format = [key for key in inside if suffixes[key.suffix] == 1]
        stems = {key.stem for key in inside if suffixes[key.suffix] > 1}
        for key in single_of_format:
            derived = _DERIVED_FILE_NAME.fullmatch(key.stem)
            if (derived and derived[1] in stems) or stack_size(tree.files[key]) == len(stems):
                copies.append(key)
    _warn_of(tree, copies, "seem to be copies of the samples beside them, and were not read")
    return sorted(set(keys) - set(copies)) if copies else keys


def _up_axis_of_formats(tree: Tree, suffixes: set[str], options: Options) -> Axis | None:
    """The up axis that the files' format prescribes, as glTF does."""
    axes = {suffix: getattr(FORMATS[suffix], "UP", None) for suffix in sorted(suffixes)}
    if len(found := set(axes.values())) > 1 and not options.up:
        fixed = next(suffix for suffix, up in axes.items() if up)
        raise RobenchError(
            f"{tree.path}: its {fixed} files have {axes[fixed]} up, and its other files do not "
            f"state an up axis; give up={axes[fixed]} if that is true of all, "
            "or keep the formats apart"
        )
    return found.pop() if len(found) == 1 else None


def _warn_of(tree: Tree, keys: Keys, what: str) -> None:
    if keys:
        logger.warning(f"{len(keys)} file(s) {what}, such as {tree.files[keys[0]]}")


def _formats() -> str:
    return "the formats read are " + " ".join(FORMATS)


def _non_split_folders(key: PurePosixPath) -> list[str]:
    return [name for name in key.parent.parts if not split_named(name)]


def _check_other_files(tree: Tree, keys: Keys, companions: set[str]) -> None:
    """Refuse clouds in an unsupported format, and warn about other files that are not read."""
    folders, stems = {key.parent for key in keys}, {key.with_suffix("") for key in keys}
    rest = [
        key
        for key in tree.files
        if (key.parent in folders or key.parent.parts)
        and key.suffix.lower() not in FORMATS.keys() | _IGNORED_SUFFIXES
        and key.with_suffix("") not in stems
        and str(tree.files[key]) not in companions
    ]
    for key in rest:
        if key.suffix.lower() in _UNSUPPORTED_SUFFIXES:
            raise RobenchError(
                f"{tree.files[key]}: convert it or move it out of the dataset; {_formats()}"
            )
    rest += [
        key
        for key in sorted(tree.files.keys() - set(keys))
        if key.suffix.lower() in _TEXT and not any(known.fullmatch(key.name) for known in _LISTS)
    ]
    _warn_of(tree, rest, "were not read as clouds")


def _classes_of(
    tree: Tree, keys: Keys, label: str | None
) -> tuple[dict[PurePosixPath, str], tuple[str, ...]]:
    """Each file's class, and a note for the results if the classes come from file names."""
    if label:
        return dict.fromkeys(keys, label), ()
    folders = {key: _non_split_folders(key) for key in keys}
    if not any(folders.values()):
        above = tree.path.resolve().parent.parts + (tree.name,) * (tree.name != keys[0].name)
        named = {key: class_named(key.stem, above) for key in keys}
        return named, ("class from file name",)
    for key in keys:
        if not folders[key]:
            raise RobenchError(
                f"{tree.files[key]}: it lies beside the class folders; "
                "move it into one, or out of the dataset"
            )
    return {key: folders[key][0] for key in keys}, ()


def _in_split(tree: Tree, keys: Keys, split: str) -> Keys:
    by_split = defaultdict(list)
    for key in keys:
        by_split[next(filter(None, map(split_named, key.parent.parts)), "")].append(key)
    if list(by_split) == [""]:
        return keys
    if "" in by_split:
        raise RobenchError(
            f"{tree.files[by_split[''][0]]}: it is in no train or test folder, as the others are; "
            "move it into one, or out of the dataset"
        )
    if split not in by_split:
        raise RobenchError(
            f"{tree.path}: no {split} folder with clouds; choose split={' or '.join(by_split)}"
        )
    return by_split[split]


def _split_list(tree: Tree, options: Options) -> tuple[str, PurePosixPath | None]:
    """The list of the split's samples, such as `modelnet40_test.txt`, and its prefix."""
    found: dict[str, dict[str, PurePosixPath]] = defaultdict(dict)
    for key in tree.files:
        if (
            len(tree.files) > 1
            and (match := _SPLIT_LIST.fullmatch(str(key)))
            and "/" not in str(key)
        ):
            found[(match[1] or "").lower()][match[2].lower()] = key
    if not found:
        return "", None
    # The longest list of classes sorts last: modelnet40 after modelnet10.
    prefix = options.card if options.card in found else max(found)
    if options.split not in found[prefix]:
        raise RobenchError(
            f"{tree.path}: no list of the {options.split} split; "
            f"choose split={' or '.join(found[prefix])}"
        )
    return prefix, found[prefix][options.split]


def _listed(tree: Tree, listing: PurePosixPath, keys: Keys) -> Keys:
    """The files that a list names. They are looked up in `keys`, so no other path can be opened."""
    by_name = defaultdict(list)
    for key in keys:
        for name in {key.stem, key.name, str(key), str(key.with_suffix(""))}:
            by_name[name].append(key)
    chosen = set()
    for line in lists.lines_of(tree.files[listing]):
        entry = line.replace("\\", "/").removeprefix("./")
        # A label may follow the name.
        found = by_name.get(entry) or by_name.get(re.split(r"[\s,;]", entry)[0], [])
        if len(found) != 1:
            cause = "several files have that name" if found else "that file is missing"
            raise RobenchError(f"{tree.files[listing]}: it lists {line!r}, but {cause}")
        chosen.add(found[0])
    return sorted(chosen)


def _class_list(tree: Tree, prefix: str) -> tuple[str, ...]:
    found = [key for key in tree.files if not key.parent.parts and _CLASS_LIST.fullmatch(key.name)]
    found = [key for key in found if key.name.lower().startswith(prefix)] or found
    return lists.class_names(tree.files[found[-1]]) if found else ()
