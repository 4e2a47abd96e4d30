import { constants } from 'node:os';
import { remedy, SluiceError } from '../../../base/errors.js';

const BPF_LD_W_ABS = 0x20;
const BPF_JMP_JEQ_K = 0x15;
const BPF_RET_K = 0x06;
const SECCOMP_RET_ALLOW = 0x7fff0000;
const SECCOMP_RET_ERRNO = 0x00050000;
const X32_SYSCALL_BIT = 0x40000000;
const TIOCSTI = 0x5412;
const TIOCLINUX = 0x541c;

// Offsets in struct seccomp_data. Only an argument's low half is compared, since the kernel ignores the rest of these.
const NR = 0;
const ARCH = 4;
const ARG0 = 16;
const ARG1 = 24;

interface Abi {
  audit: number;
  ioctl: number;
  kill: number;
  /** chown, fchown, lchown and fchownat. */
  chowns?: number[];
}

/** Every way in which a process on each machine can make a system call. */
const ABIS: Partial<Record<NodeJS.Architecture, Abi[]>> = {
  x64: [
    { audit: 0xc000003e, ioctl: 16, kill: 62, chowns: [92, 93, 94, 260] },
    { audit: 0xc000003e, ioctl: X32_SYSCALL_BIT + 514, kill: X32_SYSCALL_BIT + 62 },
    { audit: 0x40000003, ioctl: 54, kill: 37 },
  ],
  arm64: [
    { audit: 0xc00000b7, ioctl: 29, kill: 129, chowns: [54, 55] },
    { audit: 0x40000028, ioctl: 54, kill: 37 },
  ],
};

type Instruction = [code: number, ifEqual: number, otherwise: number, operand: number];
type Condition = [offset: number, value: number];

/**
 * Guards terminals, also from a command in a session of its own, which could make one its own if no other session has
 * it. On a terminal, the command shares its caller's process group too.
 */
export function seccompFilter(onTerminal: boolean, fakesChown: boolean): Buffer | undefined {
  const abis = ABIS[process.arch];
  if (!abis) {
    if (!onTerminal) return undefined;
    const cause = `Sluice cannot protect a terminal on ${process.arch} processors.`;
    throw new SluiceError('no-sandbox', cause, remedy('Run it without one', 'run-detached'));
  }
  const program = abis.flatMap(({ audit, ioctl, kill, chowns = [] }) => [
    // These push keystrokes into the terminal, for the shell outside to run.
    ...refuse([ARCH, audit], [NR, ioctl], [ARG1, TIOCSTI]),
    ...refuse([ARCH, audit], [NR, ioctl], [ARG1, TIOCLINUX]),
    // This reaches the whole process group, where it makes any Node program, such as npx, open its debugger.
    ...(onTerminal ? refuse([ARCH, audit], [NR, kill], [ARG0, 0], [ARG1, constants.signals.SIGUSR1]) : []),
    // As root, tar and its like insist on each file's owner, and the sandbox has one user.
    ...(fakesChown ? chowns.flatMap((call) => answer(0, [ARCH, audit], [NR, call])) : []),
  ]);
  program.push([BPF_RET_K, 0, 0, SECCOMP_RET_ALLOW]);
  return Buffer.concat(program.map(encode));
}

const refuse = (...conditions: Condition[]): Instruction[] => answer(constants.errno.EPERM, ...conditions);

/** Ends the call with `errno` if all the conditions hold, and otherwise goes on to the instruction that follows. */
function answer(errno: number, ...conditions: Condition[]): Instruction[] {
  const tests = conditions.flatMap(([offset, value], index): Instruction[] => [
    [BPF_LD_W_ABS, 0, 0, offset],
    [BPF_JMP_JEQ_K, 0, 2 * (conditions.length - index) - 1, value],
  ]);
  return [...tests, [BPF_RET_K, 0, 0, SECCOMP_RET_ERRNO + errno]];
}

function encode([code, ifEqual, otherwise, operand]: Instruction): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeUInt16LE(code, 0);
  bytes.writeUInt8(ifEqual, 2);
  bytes.writeUInt8(otherwise, 3);
  bytes.writeUInt32LE(operand, 4);
  return bytes;
}
