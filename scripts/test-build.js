// Vitest runs this for each project that has a chosen test file. It builds what the project needs, and checks nothing.
import { installAgents } from './agents.js';
import { compile } from './compile.js';
import { installBuild, installFrameworks } from './frameworks.js';

export function setup(project) {
  // The environment is what projects share, and what `npm test` hands down once it has built everything.
  const built = process.env.BUILT_FOR_TESTS?.split(' ') ?? [];
  const missing = project.getProvidedContext().needs.filter((need) => !built.includes(need));
  const parts = missing.filter((need) => need !== 'frameworks' && need !== 'agents');
  if (parts.length > 0 && !compile({ parts, checksTypes: false })) throw new Error('The build failed.');
  if (missing.includes('frameworks')) {
    installFrameworks();
    installBuild();
  }
  if (missing.includes('agents')) installAgents();
  process.env.BUILT_FOR_TESTS = [...built, ...missing].join(' ');
}
