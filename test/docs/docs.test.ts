// Every fenced block of the README and the manual is taken from its page by a test in docs/, or is listed here.
import { expect, test } from 'vitest';
import { BLOCKS, blocksOf, claimed } from './examples.js';
import './coding-agents.js';
import './elsewhere.js';
import './gateway.js';
import './grammar.js';
import './programs.js';
import './python.js';
import './shell.js';

const GUEST = 'nfs-linux.test.ts does the like with a kernel of its own';
const GENERATED = 'The page says what was run outside the tests; gateway-openapi.test.ts does the like in TypeScript';
const NOT_RUN = {
  'README#Install': 'It builds the checkout and runs these tests. install.test.ts tries the packed package.',
  'architecture#Architecture': 'It is a diagram.',
  'performance#Running it': 'The benchmark takes minutes, and needs an idle machine.',
  "channel#A mount as a container's volume": 'It needs Docker.',
  'network-and-limits#What the machine needs': 'It needs systemd.',
  'nfs#NFS': `It needs an NFS client in the kernel; ${GUEST}.`,
  'nfs#QEMU': `It needs the reader's own virtual machine; ${GUEST}.`,
  'nfs#QEMU 2': `It runs in that machine; ${GUEST}.`,
  'nfs#Firecracker': "It changes the machine's network, for Firecracker, which needs KVM.",
  'other-languages#Go': `It needs oapi-codegen. ${GENERATED}.`,
  'other-languages#Go 2': `It needs Go and its modules. ${GENERATED}.`,
  'other-languages#Rust': `It needs OpenAPI Generator. ${GENERATED}.`,
  'other-languages#Rust 2': `It needs Rust and its crates. ${GENERATED}.`,
};

test('every block of every page is run by a test, or listed with the reason why it is not', () => {
  expect([...BLOCKS.keys()].filter((name) => !claimed.has(name)).sort()).toEqual(Object.keys(NOT_RUN).sort());
});

test('a block is found however it is fenced, and a comment in it is no heading', () => {
  const page = '# A\n```sh\n# comment\n```\n- item\n  ~~~\n  b\n  ~~~\n## B\n````md\n```\n````\n';
  expect(Object.fromEntries(blocksOf('p', page))).toEqual({ 'p#A': '# comment\n', 'p#A 2': '  b\n', 'p#B': '```\n' });
});
