import { expect, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

const MOUNTED = `mkdir m; sluice init w > /dev/null 2>&1
timeout 40 sluice mount -f w m 2> said & server=$!
trap 'kill $(jobs -p) 2> /dev/null || true' EXIT
appears() { timeout 20 sh -c "until [ -e $1 ]; do sleep .05; done"; }
until grep -qs Mounted said; do kill -0 $server; sleep .05; done
timeout 5 sh -c 'echo saved > m/a'
# Starts a namespace with a private copy of the mount, which runs $1, waits for the file "go", and reads the copy.
stray() {
  timeout 40 unshare -m --propagation private bash -c "$1; touch ready; until [ -e go ]; do sleep .05; done; cat m/b" > got 2>&1 &
  copy=$!; appears ready
}`;

const mounted = (script: string) => succeeds(inNamespaces(makeProject(), '--mount', `${MOUNTED}\n${script}`));

test.each([
  ['sluice unmount m', 'true'],
  ['sluice unmount m', 'exec 3>> m/a'],
  ['fusermount3 -u m', 'true'],
  ['kill $server', 'exec 3>> m/a'],
])("after %s the server saves and ends, and another namespace's copy goes dead (it ran: %s)", async (ending, use) => {
  const printed = await mounted(`stray '${use}'; SECONDS=0
    timeout 15 bash -c "${ending}"; wait $server; [ $SECONDS -lt 15 ]
    touch go; wait $copy || cat got; cp .agentfs/w.db copy.db; sluice fs copy.db cat /a`);
  expect(printed).toMatch(/not connected\nsaved\n$/);
});

test("a mount that is in use is refused and goes on serving, with or without another namespace's copy", async () => {
  const printed = await mounted(`stray true; exec 3< m/a
    timeout 15 sluice unmount m 2>&1 3<&- || sleep .6; timeout 5 cat m/a; exec 3<&-; timeout 15 sluice unmount m`);
  expect(printed).toMatch(/busy.*saved\n$/s);
});

test('a file that is open at a lazy unmount can still be written', async () => {
  const printed = await mounted(`exec 3>> m/a; fusermount3 -uz m; sleep .8; echo later >&3; exec 3>&-
    wait $server; sluice fs w cat /a`);
  expect(printed).toBe('saved\nlater\n');
});

test("a bind in the person's own namespace stays served, and unmount names it", async () => {
  const printed = await mounted(`mkdir bound; mount --bind m bound
    timeout 15 sluice unmount m 2>&1 || sleep .6; timeout 5 cat bound/a; umount bound; wait $server`);
  expect(printed).toMatch(/still served at \S+\/bound.*saved\n$/s);
});
