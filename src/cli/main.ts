#!/usr/bin/env node
import { closeSync } from 'node:fs';
import { isatty } from 'node:tty';
import { setFlagsFromString } from 'node:v8';
import { CommanderError } from 'commander';
import { errorCode } from '../base/errors.js';
import { buildProgram } from './program.js';
import { withRawNames } from './raw-arguments.js';
import { printFailure } from './terminal/failure.js';

const WRONG_USAGE = 2;

// A write's own callback hears of a closed pipe. Creating the streams makes their pipes non-blocking, so it must
// also happen before a command inherits them, which sets them back.
process.stdout.on('error', () => {});
process.stderr.on('error', () => {});
process.on('uncaughtException', (error) => {
  fail(error);
  process.exit();
});

// At its exit Node restores each terminal's settings, and aborts if the terminal has been closed.
const terminals = [0, 1, 2].filter(isatty);
process.on('exit', () => {
  for (const fd of terminals) if (!isatty(fd)) closeSync(fd);
});

// Where memory is plentiful, V8 lets the heap reach four times what is live, and a mount keeps a node for each file
// that the kernel knows. Only the command sets this: a library leaves its host's settings alone.
setFlagsFromString('--heap-growing-percent=30');
process.argv = withRawNames(process.argv);
await buildProgram().parseAsync().catch(fail);

function fail(error: unknown): void {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : WRONG_USAGE;
  } else if (errorCode(error) !== 'output-closed') {
    printFailure(error);
    // A command with a failure status of its own has set it beforehand.
    process.exitCode = errorCode(error) === 'usage' ? WRONG_USAGE : process.exitCode || 1;
  }
}
