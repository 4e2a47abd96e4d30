import picomatch from 'picomatch';
import { linearMatcher } from './linear-match.js';

/** The most tries that a regular expression may need: a few milliseconds. */
const MAX_TRIES = 2 ** 20;

/** A glob that no name can make slow. */
export class Glob {
  readonly pattern: RegExp;
  /** `pattern` backtracks, so it is only for texts up to this length. */
  readonly safeLength: number;
  private linear: ((text: string) => boolean) | undefined;

  constructor(glob: string) {
    // Without the `s` flag, a line break in a directory's name would hide all below it from `**`.
    this.pattern = picomatch.makeRe(glob, { dot: true, flags: 's', nonegate: true, fastpaths: false });
    const wildcards = glob.match(/\*\*?/g)?.length ?? 0;
    const ways = glob.split('{').reduce((product, part) => product * part.split(',').length, 1);
    const canRepeatGroups = /[(|+]/.test(glob.replace(/\\./gs, ''));
    this.safeLength = canRepeatGroups || ways > MAX_TRIES ? 0 : (MAX_TRIES / ways) ** (1 / wildcards);
  }

  matches(text: string): boolean {
    if (text.length <= this.safeLength) return this.pattern.test(text);
    this.linear ??= linearMatcher(this.pattern) ?? ((each) => this.pattern.test(each));
    return this.linear(text);
  }
}
