// Each case is done in a plain directory and through Sluice. Both must print the same, the project must stay as it
// was until apply, and then equal the plain directory.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { makeProject } from '../support/sluice.js';

interface Case {
  given?: string;
  /** One run each, in the same workspace. */
  runs: string[];
  /** On the host, once applied. */
  afterwards?: string;
}

const TREE = 'find . | sort';
const CASES: Record<string, Case> = {
  'appending to a deep project file keeps what it held': {
    given: 'mkdir -p var/log/app; echo boot > var/log/app/out; echo near > var/log/other',
    runs: [
      'echo first >> var/log/app/out; cat var/log/app/out; ls var/log',
      'echo second >> var/log/app/out; cat var/log/*/out var/log/other',
    ],
  },
  "commits, a submodule's too, reach the host's repositories": {
    given: `git init -qb main vendor; (cd vendor; echo v1 > version; git add .; git commit -qm 'Release 1')
      git init -qb main; git submodule --quiet add ./vendor vendor; git commit -qm 'Add vendor'`,
    runs: [
      `(cd vendor; echo v2 > version; git commit -qam 'Release 2'); git commit -qam 'Update vendor'; git log --oneline`,
    ],
    afterwards:
      'for repo in . vendor; do (cd $repo; git fsck --strict; git log --oneline; git status --porcelain); done',
  },
  'what one run deleted is still gone in the next': {
    given: 'mkdir docs; touch docs/old.md docs/kept.md top',
    runs: ['rm docs/old.md top', `${TREE}; cat top docs/old.md 2>&1 || true`],
  },
  'no legal name is special': {
    given: String.raw`echo latin > $'na\xefve'; echo other > $'na\xeeve'`,
    runs: [
      String.raw`longest=$(head -c 255 /dev/zero | tr '\0' x)
        for name in $longest data .wh.data .wh..wh..opq --help $'n\xcc\x83' $'\xc3\xb1' $'line\nbreak' 'back\slash'; do
          echo "$name" > "./$name"
        done
        mkdir "y$longest" 2>&1 | grep -o 'too long'; echo more >> $'na\xefve'; ls -Ab`,
      'ls -Ab; cat na*ve data .wh.data',
    ],
  },
  'an inode number outlasts the first change, of whatever kind': {
    given: 'for name in linked chmodded shortened touched renamed; do echo content > $name; done',
    runs: [
      `inodes() { stat -c %i linked chmodded shortened touched $1; }; old=$(inodes renamed)
        ln linked alias; echo via alias >> alias; chmod 640 chmodded; truncate -s 3 shortened; touch touched
        mv renamed elsewhere; test "$old" = "$(inodes elsewhere)"; stat -c %h linked alias; cat linked`,
      'echo via linked >> linked; cat alias',
    ],
  },
  'a new file has the mode it was created with, and runs': {
    given: String.raw`printf '#!/bin/sh\necho built\n' > build; chmod 750 build`,
    runs: ['cp build again; ./again; umask 027; echo > secret; mkdir vault; stat -c "%n %a" again secret vault'],
  },
  'an open file outlives its name': {
    given: 'echo from the project > doomed',
    runs: [
      String.raw`exec 7< doomed; rm doomed; cat <&7
        perl -e 'open(my $f, "+>", "scratch") or die; unlink "scratch"; syswrite $f, "0123456789"; truncate $f, 4;
          sysseek $f, 1, 0; sysread $f, my $text, 20; my @stat = stat $f; print "$text links=$stat[3] size=$stat[7]\n"'
        ls -A`,
    ],
  },
  'permission is judged at open, not at each write': {
    runs: [
      `(umask 333; seq 3 > sealed); cp sealed twin; cat twin
        git init -qb main inner; cd inner; seq 5 > list; git add list; git status --porcelain`,
    ],
  },
  'named pipes and Unix sockets work': {
    runs: [
      `mkfifo queue; echo message > queue & cat queue; wait
        perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Local => "door", Listen => 1) or die;
          $c = IO::Socket::UNIX->new(Peer => "door") or die; print $c "knock"; close $c; print readline($s->accept)'
        stat -c %F queue door; rm queue door`,
    ],
  },
  'a read-only project file can be removed, moved and unlocked, but not written': {
    given: 'for name in removed moved unlocked locked; do echo $name > $name; chmod a-w $name; done',
    runs: [
      `rm -f removed; mv moved arrived; chmod u+w unlocked; echo extra >> unlocked
        echo extra | tee -a locked 2>&1 | grep denied; head *`,
    ],
  },
  'a directory made where one was deleted is empty': {
    given: 'mkdir -p out/assets; touch out/index out/assets/logo',
    runs: [
      `rm -r out; mkdir out; ${TREE}; test ! -e out/index; test ! -e out/assets/logo`,
      `mkdir out/assets; ${TREE}`,
    ],
  },
  'renaming onto a deleted name brings nothing back': {
    given: 'echo draft > draft; echo final > final; mkdir conf; echo on > conf/flag',
    runs: [
      `rm final; touch draft; mv draft final; cp -r conf next; rm -r conf; mv next/flag next/switch; mv next conf
        ${TREE}; cat final conf/switch`,
      TREE,
    ],
  },
  'rename(2) itself moves a project directory that has contents': {
    given: 'mkdir -p old/inner; echo deep > old/inner/leaf; echo shallow > old/leaf',
    runs: [
      `perl -e 'rename("old", "new") or die "$!"'; test ! -e old; cat new/inner/leaf; echo edited >> new/leaf`,
      `${TREE}; cat new/leaf new/inner/leaf`,
    ],
  },
  'a large database rewritten in place stays sound': {
    given: `sqlite3 shop.db "CREATE TABLE orders AS SELECT value AS id, printf('%0250d', value) AS note FROM generate_series(1, 30000)"`,
    runs: [
      `sqlite3 shop.db 'PRAGMA journal_mode = WAL; PRAGMA mmap_size = 67108864;
        UPDATE orders SET note = id || note; DELETE FROM orders WHERE id % 7 = 0; VACUUM; PRAGMA integrity_check'`,
      `sqlite3 shop.db 'PRAGMA integrity_check; SELECT count(*), total(length(note)) FROM orders'`,
    ],
  },
};

// Git's own files are judged by git, in `afterwards`.
const MANIFEST = String.raw`find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %l\n' | sort
  find . -name .git -prune -o -type f -exec sha256sum {} + | sort`;
// A command in the sandbox has no capabilities, even root's.
const WITHOUT_CAPABILITIES = process.getuid?.() === 0 ? 'setpriv --inh-caps=-all --bounding-set=-all' : '';

for (const [behaviour, { given = '', runs, afterwards = '' }] of Object.entries(CASES)) {
  test(behaviour, async ({ expect }) => {
    const project = makeProject();
    const plain = join(project.root, 'plain');
    mkdirSync(plain);
    const outputOf = async (running) => {
      const { status, stderr, stdoutBytes } = await running;
      expect(status, stderr).toBe(0);
      return stdoutBytes.toString('latin1');
    };
    const onHost = (cwd, script) =>
      outputOf(project.sh(`exec ${WITHOUT_CAPABILITIES} bash -ec "$SCRIPT"`, { cwd, env: { SCRIPT: script } }));

    await Promise.all([onHost(plain, given), onHost(project.dir, given)]);
    const untouched = await onHost(project.dir, MANIFEST);
    for (const script of runs) expect(await outputOf(project.run('case', script))).toBe(await onHost(plain, script));
    expect(await onHost(project.dir, MANIFEST)).toBe(untouched);

    await outputOf(project.sluice(['apply', 'case']));
    expect(await onHost(project.dir, MANIFEST)).toBe(await onHost(plain, MANIFEST));
    expect(await onHost(project.dir, afterwards)).toBe(await onHost(plain, afterwards));
  });
}
