"""Collect outputs through the public interface. The generator records them and the tests compare them.

The released code imports this module, so it must stay valid Python 3.11.
"""

import csv
import enum
import hashlib
import inspect
import io
import json
import pkgutil
import re
import shutil
import typing
from pathlib import Path

import typer
from typer.testing import CliRunner

from core.sequential import explain, load_model, predict
from core.tables import read_patients
from tests.release import internals

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
FIXTURES = Path(__file__).parent / "fixtures"
PATIENTS_CSV = FIXTURES / "tables" / "patients.csv"
SLIDE = FIXTURES / "slides" / "synthetic-slide.tiff"
FEATURE_FILE = FIXTURES / "slides" / "synthetic-slide.h5"
BAG_FILE = FIXTURES / "slides" / "synthetic-bag.h5"
DATA_DIRECTORY_PLACEHOLDER = "{data_directory}"
ENCODER_NAME = "synthetic-encoder"
SLIDE_MODEL_NAME = "synthetic-slide-model"
SITE_MODEL_NAME = "synthetic-site"
TRAINING_JOB_NAME = "synthetic-interrupted"
TABLE_MODEL_NAMES = (
    "logistic",
    "forest",
    "xgboost",
    "cross-conformal",
    "class-conditional",
    "ordinal",
    "paper-recipe",
    "two-class",
    "recalibrated",
)
EXPLAINED_ROW_INDICES = (0, 1, 5, 16)


def run_command(*arguments):
    """Run `neoresponse ARGUMENTS` in this process and require exit code 0."""
    result = CliRunner().invoke(internals.get_typer_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def read_expected(name):
    return json.loads((FIXTURES / "expected" / f"{name}.json").read_bytes())


def convert_to_json_types(value):
    return json.loads(json.dumps(value))


def parse_csv(text):
    """Return one dictionary per row, with numeric cells as floats."""
    rows = csv.DictReader(io.StringIO(text))
    return [{column: parse_cell(cell) for column, cell in row.items()} for row in rows]


def parse_cell(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def hash_files(directory):
    """Return the SHA-256 of every file under `directory`, by relative path."""
    return {
        path.relative_to(directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in directory.rglob("*")
        if path.is_file()
    }


def copy_data_directory(destination):
    """Copy the released data directory. Job requests store absolute paths, which are set to `destination`."""
    shutil.copytree(FIXTURES / "data-directory", destination, dirs_exist_ok=True)
    for path in destination.rglob("request.json"):
        path.write_text(path.read_text().replace(DATA_DIRECTORY_PLACEHOLDER, destination.as_posix()))
    return destination


def collect_table_model_outputs(model_directory):
    command = ("predict", PATIENTS_CSV, "--model", model_directory)
    table, model = read_patients(PATIENTS_CSV), load_model(model_directory)
    results = predict(table, model, epsilon=0.3, tau=1)
    return convert_to_json_types(
        {
            "json": json.loads(run_command(*command, "--format", "json").stdout),
            "csv": parse_csv(run_command(*command, "--format", "csv", "--epsilon", 0.3).stdout),
            "library": [
                {
                    "statement": str(results[index].statement),
                    "explanation": internals.serialize_explanation(explain(table.take([index]), model, results[index])),
                }
                for index in EXPLAINED_ROW_INDICES
            ],
        }
    )


def collect_slide_model_outputs(output_directory):
    command = ("slide", "predict", BAG_FILE, FEATURE_FILE, "--model", SLIDE_MODEL_NAME)
    return {
        "json": json.loads(run_command(*command, "--format", "json", "--out", output_directory).stdout),
        "csv": parse_csv(run_command(*command, "--format", "csv").stdout),
        "tile_scores": parse_csv((output_directory / FEATURE_FILE.stem / "tiles.csv").read_text()),
    }


def encode_slide(output_directory):
    options = ("--encoder", ENCODER_NAME, "--precision", "float32", "--out", output_directory)
    return run_command("slide", "encode", SLIDE, *options)


def collect_case_outputs(output_directory):
    export_path, fhir_path = output_directory / "cases.csv", output_directory / "fhir.json"
    run_command("cases", "export", "--out", export_path)
    rows = parse_csv(export_path.read_text(encoding="utf-8-sig"))
    run_command("cases", "report", *(row["patient_id"] for row in rows), "--out", fhir_path)
    states = ("awaiting_biopsy", "ish_pending", "complete", "blocked")
    return {
        "list": list_case_identifiers(),
        "list_by_state": {state: list_case_identifiers("--state", state) for state in states},
        "export": rows,
        "fhir": json.loads(fhir_path.read_bytes()),
    }


def list_case_identifiers(*options):
    lines = run_command("cases", "list", *options).stdout.splitlines()
    return [line.split()[0] for line in lines if line.startswith("SYNTHETIC")]


def collect_follow_up_outputs(output_directory):
    """Import pathology for a saved case, and return its exported row without the time and the author."""
    run_command("cases", "import", FIXTURES / "tables" / "follow-up.csv")
    export_path = output_directory / "follow-up.csv"
    run_command("cases", "export", "--search", "SYNTHETIC-CASE-2", "--out", export_path)
    [row] = parse_csv(export_path.read_text(encoding="utf-8-sig"))
    return {column: cell for column, cell in row.items() if column not in ("saved_at", "saved_by")}


def extract_examples():
    """Return each fenced Python block by `page:index`."""
    pages = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").rglob("*.md"))]
    return {
        f"{page.name}:{index}": source
        for page in pages
        for index, source in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
    }


def list_choices(annotation):
    """Return the values of a Literal or Enum annotation, or an empty list if any value is accepted."""
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [member.value for member in annotation] if isinstance(annotation, enum.EnumType) else []


def describe_commands(command=None, command_name="neoresponse"):
    """Return the positional arguments and the flags of every command, by the command's full name."""
    command = command or typer.main.get_command(internals.get_typer_app())
    arguments, flags = [], {}
    for parameter in command.params:
        description = {
            "required": parameter.required,
            "default": parameter.default.as_posix() if isinstance(parameter.default, Path) else parameter.default,
            "choices": list_choices(parameter.type_descriptor.annotation),
            "repeatable": bool(parameter.multiple or parameter.nargs == -1),
            "is_flag": bool(getattr(parameter, "is_flag", False)),
        }
        if parameter.param_type_name == "argument":
            arguments.append({"name": parameter.name, **description})
        else:
            flags |= dict.fromkeys((*parameter.opts, *parameter.secondary_opts), description)
    descriptions = {command_name: {"arguments": arguments, "flags": flags}}
    for name, subcommand in getattr(command, "commands", {}).items():
        descriptions |= describe_commands(subcommand, f"{command_name} {name}")
    return descriptions


def describe_signature(qualified_name):
    """Describe the parameters of the callable at `module:attribute`. Only scalar defaults are recorded."""
    parameters = inspect.signature(pkgutil.resolve_name(qualified_name)).parameters.values()
    return [
        {
            "name": parameter.name,
            "positional": parameter.kind is parameter.POSITIONAL_OR_KEYWORD,
            "required": parameter.default is parameter.empty,
            "default": parameter.default if isinstance(parameter.default, str | int | float) else None,
        }
        for parameter in parameters
    ]
