import { compile } from './compile.js';

process.exitCode = compile() ? 0 : 1;
