// One job for a local and a remote `output/`, which must keep its processes apart in the same way.
import { expect } from 'vitest';

export const PRYING = `import os, subprocess
def can(name, step):
    try: print(name, step())
    except PermissionError: print(name, 'refused')
other = lambda line: subprocess.run(line, shell=True, stderr=subprocess.DEVNULL)
os.chdir('output'); os.mkdir('dir')
for name in ['own', 'shared', 'replaced']: open(name, 'w').close()
other('echo secret | tee theirs dir/theirs other >> shared; mv other replaced')
can('list', lambda: sorted(os.listdir('.'))); can('inside', lambda: os.listdir('dir'))
print('their list', other('ls').returncode, 'their read', other('cat own').returncode, 'their delete', other('rm own').returncode)
for name in ['own', 'shared', 'replaced', 'theirs']: can(name, lambda: len(open(name).read()))
can('move', lambda: os.rename('dir', '../scratch/dir')); can('delete', lambda: os.remove('theirs'))
os.rename('theirs', 'taken'); can('taken', lambda: open('taken').read())
writer = subprocess.Popen('exec 3>> held; echo >&3; echo; read x; echo secret >&3', shell=True, stdin=-1, stdout=-1)
writer.stdout.readline(); open('held', 'w').close(); writer.communicate(); can('held', lambda: open('held').read())
with open('both', 'w+') as both: print('their append', other('echo secret >> both').returncode, repr(both.read()))
with open('both', 'a'): print('their later append', other('echo secret >> both').returncode)
writer = subprocess.Popen('exec 3>> busy; echo; read x', shell=True, stdin=-1, stdout=-1)
writer.stdout.readline(); can('busy', lambda: open('busy', 'w+')); writer.communicate()
append = lambda name: other(f'echo secret >> {name}').returncode
with open('read', 'w') as made: made.write('mine')
with open('read') as reader: print('while read', append('read'), reader.read())
with open('read') as reader: print('their cut', other('''python3 -c "import os; os.truncate('read', 2)" ''').returncode)
print('once closed', append('read'))
with open('read', 'w+') as both: print('while emptied', append('read'), repr(both.read()))
open('large', 'w').close()
with open('large') as reader:
    with open('large', 'w') as made: made.write('x' * 2 ** 21)
    print('once rewritten', append('large'), 'secret' in reader.read())
for path, bring in [('moved', 'mv ../scratch/moved .'), ('tree/moved', 'mv ../scratch/tree .'), ('linked', 'ln ../scratch/linked .')]:
    other(f'mkdir -p ../scratch/tree; touch ../scratch/{path}')
    with open(f'../scratch/{path}') as reader:
        other(f'echo old > ../scratch/{path}')
        print(path, other(bring).returncode, append(path), 'secret' in reader.read())
    print(path, 'and closed', append(path))`;

export function expectOwnOutputOnly({ stdout, stderr }) {
  expect
    .soft(stderr.match(/A listing of .*/g))
    .toEqual([
      'A listing of /workspace/output left out what other processes made. To pack their files, work in scratch/.',
    ]);
  expect(stdout.trim().split('\n')).toEqual([
    "list ['dir', 'own']",
    'inside refused',
    'their list 2 their read 1 their delete 1',
    'own 0',
    ...['shared', 'replaced', 'theirs', 'move', 'delete', 'taken', 'held'].map((name) => `${name} refused`),
    "their append 2 ''",
    'their later append 0',
    'busy refused',
    'while read 2 mine',
    'their cut 0',
    'once closed 0',
    "while emptied 2 ''",
    'once rewritten 2 False',
    ...['moved', 'tree/moved', 'linked'].flatMap((path) => [`${path} 0 2 False`, `${path} and closed 0`]),
  ]);
}
