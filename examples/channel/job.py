"""Fits a line to each series of input/data.csv, which holds Anscombe's quartet (F. J. Anscombe, 1973)."""

import csv
import zipfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

root = Path(__file__).resolve().parent.parent

series = defaultdict(list)
with open(root / "input/data.csv", newline="") as data:
    for row in csv.DictReader(data):
        series[row["series"]].append((float(row["x"]), float(row["y"])))

with open(root / "output/summary.csv", "w", newline="") as summary:
    writer = csv.writer(summary)
    writer.writerow(["series", "points", "mean_y", "slope", "intercept"])
    for name, points in series.items():
        mean_x, mean_y = mean(x for x, _ in points), mean(y for _, y in points)
        slope = sum((x - mean_x) * (y - mean_y) for x, y in points) / sum((x - mean_x) ** 2 for x, _ in points)
        writer.writerow([name, len(points), f"{mean_y:.2f}", f"{slope:.2f}", f"{mean_y - slope * mean_x:.2f}"])

with zipfile.ZipFile(root / "output/series.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    for name, points in series.items():
        archive.writestr(f"{name}.csv", "".join(f"{x},{y}\n" for x, y in points))

print(f"Fitted {len(series)} series")
