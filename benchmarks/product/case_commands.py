"""The commands on saved cases. Each baseline moves the same data with the plain library, and scores nothing."""

from benchmarks.product.commands import READ_CSV
from benchmarks.product.inputs import write_course_csvs
from benchmarks.product.measurement import measure_neoresponse, measure_python, print_row
from core.reports.patient.pdf_canvas import REGULAR_FONT_PATH
from core.system.data_directory import DATABASE_FILE

STORE_CSV = """
import sys, sqlite3, pandas
pandas.read_csv(sys.argv[1]).to_sql("patients", sqlite3.connect(sys.argv[2]))
"""
COPY_ROWS = """
import sys, sqlite3, pandas
connection = sqlite3.connect(sys.argv[1])
pandas.read_sql("SELECT * FROM patients", connection).to_sql("versions", connection, index=False)
"""
PRINT_ROWS = """
import sys, sqlalchemy
with sqlalchemy.create_engine(f"sqlite:///{sys.argv[1]}").connect() as connection:
    for row in connection.exec_driver_sql(sys.argv[2]):
        print(*row)
"""
WRITE_PDF = """
import sys, fpdf
document = fpdf.FPDF()
document.add_font("DejaVu", fname=sys.argv[1])
document.set_font("DejaVu", size=8)
for page in range(int(sys.argv[2])):
    document.add_page()
    for index in range(100):
        document.text(15 + index % 2 * 95, 15 + index // 2 * 5, f"Page {page}, line {index}, with a label and a value")
document.output(sys.argv[3])
"""
WRITE_WORKBOOK = """
import sys, pandas
pandas.read_csv(sys.argv[1]).to_excel(sys.argv[2], index=False, engine="xlsxwriter")
"""
WRITE_CHART = """
import sys, pandas
from plotly import graph_objects
outcomes = pandas.read_csv(sys.argv[1])["outcome"]
graph_objects.Figure(graph_objects.Scatter(y=(outcomes == "pcr").cumsum())).write_html(sys.argv[2])
"""
COPY_DATABASE = """
import sys, sqlite3
target = sqlite3.connect(sys.argv[2])
sqlite3.connect(sys.argv[1]).backup(target)
target.execute("PRAGMA integrity_check").fetchall()
"""
MAX_REPORTED_CASES = 100


def measure_case_commands(work_directory):
    for case_count in (15, 1500, 15_000):
        directory = work_directory / str(case_count)
        directory.mkdir()
        _measure_store(directory, case_count)


def _measure_store(directory, case_count):
    inputs_path, outcomes_path = write_course_csvs(directory, case_count)
    data_directory, plain_path = directory / "data", directory / "plain.sqlite"
    database_path, size = data_directory / DATABASE_FILE, f"{case_count:,} cases"

    def measure_command(operation, *arguments, data_directory=data_directory):
        command = operation.partition(",")[0].split()
        return operation, size, measure_neoresponse(*command, *arguments, "--data-dir", data_directory)

    def measure_query(query):
        return "SQLAlchemy query", measure_python(PRINT_ROWS, database_path, query)

    first_import, read = measure_command("cases import", inputs_path), measure_python(READ_CSV, inputs_path)
    print_row(*first_import, "pandas read", read)
    print_row(*first_import, "pandas read and to_sql", measure_python(STORE_CSV, inputs_path, plain_path))
    baseline = "pandas read_sql and to_sql", measure_python(COPY_ROWS, plain_path)
    print_row(*measure_command("cases rescore", "--model", "routine", "--change-model"), *baseline)
    print_row(*measure_command("cases import, outcomes", outcomes_path), *baseline)

    print_row(*measure_command("cases list"), *measure_query("SELECT * FROM cases ORDER BY updated_at"))
    print_row(*measure_command("audit list"), *measure_query("SELECT * FROM audit_events ORDER BY occurred_at"))
    patient_ids = [f"SYNTHETIC-{index:05}" for index in range(min(case_count, MAX_REPORTED_CASES))]
    baseline = measure_python(WRITE_PDF, REGULAR_FONT_PATH, len(patient_ids), directory / "plain.pdf")
    report = measure_command(f"cases report, {len(patient_ids)} pages", *patient_ids, "--out", directory / "report.pdf")
    print_row(*report, "fpdf2, 100 lines a page", baseline)
    print_row(*measure_command("cases export, CSV", "--out", directory / "export.csv"), "pandas read", read)
    baseline = "pandas to_excel", measure_python(WRITE_WORKBOOK, directory / "export.csv", directory / "plain.xlsx")
    print_row(*measure_command("cases export, Excel", "--out", directory / "export.xlsx"), *baseline)
    baseline = "pandas read and one chart", measure_python(WRITE_CHART, outcomes_path, directory / "plain.html")
    print_row(*measure_command("cases monitor", "--out", directory / "monitoring"), *baseline)

    baseline = measure_query(f"SELECT * FROM cases WHERE patient_id = '{patient_ids[0]}'")
    for operation, *arguments in (
        ("cases board create", "Board", *patient_ids),
        ("cases board list",),
        ("cases board edit", "Board", "--remove", patient_ids[0]),
        ("cases board delete", "Board"),
        ("data list", patient_ids[0]),
        ("data delete", patient_ids[0], "--yes"),
        ("cases delete", patient_ids[1], "--yes"),
    ):
        print_row(*measure_command(operation, *arguments), *baseline)

    baseline = (
        "SQLite copy and integrity check",
        measure_python(COPY_DATABASE, database_path, directory / "copy.sqlite"),
    )
    for group, backup_name in (("cases ", "backup.sqlite"), ("", "backup.zip")):
        backup_path, empty_directory = directory / backup_name, directory / f"restored-{backup_name}"
        print_row(*measure_command(f"{group}backup", backup_path), *baseline)
        print_row(*measure_command(f"{group}restore", backup_path, data_directory=empty_directory), *baseline)
