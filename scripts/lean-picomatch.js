// A bundler plugin. Only picomatch's `makeRe` is used, but CommonJS hides that from the bundler.
import { parseAst } from 'rolldown/parseAst';

const NEEDED = /^(const (parse|constants) =|picomatch\.(makeRe|compileRe|toRegex) =|module\.exports =)/;

export const leanPicomatch = {
  transform(code, id) {
    const file = /picomatch[/\\](?:lib[/\\])?(\w+)\.js$/.exec(id)?.[1];
    if (file === 'index') return "module.exports = require('./lib/picomatch');";
    // These are the scanner's.
    if (file === 'constants') return code.replace(/^ *CHAR_\w+: \d+,/gm, '');
    if (file !== 'picomatch') return null;
    const statements = parseAst(code).body.map(({ start, end }) => code.slice(start, end));
    return ['const picomatch = {};', ...statements.filter((statement) => NEEDED.test(statement))].join('\n');
  },
};
