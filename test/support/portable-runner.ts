// Stands in for the `vitest` import where Vitest's runner can't go: bundle a suite with the esbuild option
// `alias: { vitest: 'test/support/portable-runner.ts' }`, and call `runTests()`. The matchers are Vitest's own.
import { GLOBAL_EXPECT, JestAsymmetricMatchers, JestChaiExpect, JestExtend, setState } from '@vitest/expect';
import * as chai from 'chai';

export interface Outcome {
  readonly name: string;
  readonly error?: string;
}

chai.use(JestExtend);
chai.use(JestChaiExpect);
chai.use(JestAsymmetricMatchers);

export const expect = Object.assign((value, message?) => chai.expect(value, message), chai.expect);
Object.defineProperty(globalThis, GLOBAL_EXPECT, { value: expect, configurable: true });
setState({ assertionCalls: 0 }, expect);

const collected: { name: string; body: () => unknown }[] = [];
const groups: string[] = [];
let cleanUps: (() => unknown)[] = [];

/** Each case is one value, which replaces `%s` in the name. */
const each = (define) => (cases) => (name, body) => {
  for (const value of cases) define(name.replace('%s', value), () => body(value));
};

export function describe(name: string, body: () => void): void {
  groups.push(name);
  body();
  groups.pop();
}
describe.each = each(describe);

export function test(name: string, body: () => unknown): void {
  collected.push({ name: [...groups, name].join(' > '), body });
}
test.each = each(test);

export function onTestFinished(cleanUp: () => unknown): void {
  cleanUps.unshift(cleanUp);
}

export const testNames = (): string[] => collected.map(({ name }) => name);

/** Runs the tests collected so far, or those with these names, one at a time. */
export async function runTests(names: readonly string[] = testNames()): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  for (const { name, body } of collected.filter(({ name }) => names.includes(name))) {
    const errors: string[] = [];
    const attempt = async (step) => {
      try {
        await step();
      } catch (error) {
        errors.push(`${error?.message ?? error}\n${error?.stack ?? ''}`);
      }
    };
    cleanUps = [];
    await attempt(body);
    for (const cleanUp of cleanUps) await attempt(cleanUp);
    outcomes.push(errors.length > 0 ? { name, error: errors.join('\n') } : { name });
  }
  return outcomes;
}
