from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

tables = list(Path("input").glob("*.[cC][sS][vV]"))
if not tables:
    raise SystemExit("Upload a CSV file first.")
newest = max(tables, key=lambda path: path.stat().st_mtime)
table = pd.read_csv(newest)
print(f"{newest.name}: {len(table)} rows")

table.describe().to_csv("output/summary.csv")
numbers = table.select_dtypes("number")
if numbers.empty:
    table.iloc[:, 0].value_counts().head(20).plot.barh()
else:
    numbers.iloc[:, :6].hist(figsize=(8, 4), grid=False, rwidth=0.9)
plt.tight_layout()
plt.savefig("output/chart.png", dpi=150)
