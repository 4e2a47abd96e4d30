import { diagnose } from '../../../run/doctor.js';
import { colours } from '../../terminal/colours.js';
import { printable } from '../../terminal/escape.js';
import { printJsonArray, printLines } from '../../terminal/output.js';

export async function doctor(options: { json?: boolean }): Promise<void> {
  const checks = await diagnose();
  if (checks.some(({ ok }) => !ok)) process.exitCode = 1;
  if (options.json) return printJsonArray(checks);
  return printLines(
    checks.flatMap(({ name, ok, detail, cures }) => [
      `${ok ? colours.green('ok  ') : colours.red('FAIL')}  ${printable(`${name}: ${detail}`)}`,
      ...(ok ? [] : cures.map((cure) => `        ${printable(cure)}`)),
    ]),
  );
}
