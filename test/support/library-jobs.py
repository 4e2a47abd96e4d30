# Ordinary uses of ordinary libraries, in the directory that is named. Each prints what it then finds there.
import glob
import os
import pathlib
import shutil
import sqlite3
import sys
import tempfile
import zipfile

import duckdb
import pandas

out, scratch = sys.argv[1:3]


def at(name):
    return os.path.join(out, name)


frame = pandas.DataFrame({'a': [1, 2], 'b': ['x', 'y']})

frame.to_csv(at('frame.csv'))
frame.to_csv(at('frame.csv'), mode='a', header=False)
print(len(pandas.read_csv(at('frame.csv'))))
frame.to_parquet(at('parts'), partition_cols=['b'], basename_template='part-{i}.parquet')
print(len(pandas.read_parquet(at('parts'))))
frame.to_excel(at('book.xlsx'), sheet_name='first')
with pandas.ExcelWriter(at('book.xlsx'), mode='a') as writer:
    frame.to_excel(writer, sheet_name='second')
print(pandas.ExcelFile(at('book.xlsx')).sheet_names)

for journal in ['delete', 'wal']:
    for _ in range(2):
        database = sqlite3.connect(at(f'{journal}.db'))
        database.execute(f'pragma journal_mode = {journal}')
        frame.to_sql('frame', database, if_exists='append')
        print(database.execute('select count(*) from frame').fetchone())
        database.close()
for _ in range(2):
    with duckdb.connect(at('duck.db')) as duck:
        duck.execute('create table if not exists t(a int); insert into t values (1)')
        duck.execute(f"copy t to '{at('duck.csv')}'")
        print(duck.execute('select count(*) from t').fetchone())

with tempfile.TemporaryFile(dir=out) as unnamed:
    unnamed.write(b'unnamed')
with tempfile.NamedTemporaryFile(dir=out) as named:
    named.write(b'named')
    named.flush()
    print(pathlib.Path(named.name).read_bytes())
with tempfile.TemporaryDirectory(dir=out) as directory:
    pathlib.Path(directory, 'draft').write_text('draft')
    os.replace(os.path.join(directory, 'draft'), at('published'))
    pathlib.Path(directory, 'left').write_text('left')

shutil.copy2(at('published'), at('copy'))
shutil.copytree(at('parts'), at('tree'))
shutil.move(at('copy'), os.path.join(scratch, 'copy'))
shutil.move(os.path.join(scratch, 'copy'), at('moved'))
shutil.rmtree(at('parts'))
shutil.move(shutil.make_archive(os.path.join(scratch, 'all'), 'zip', out), at('all.zip'))
print(sorted(zipfile.ZipFile(at('all.zip')).namelist()), len(glob.glob(at('**'), recursive=True)))
