import * as babel from 'prettier/plugins/babel';
import * as estree from 'prettier/plugins/estree';
import * as flow from 'prettier/plugins/flow';
import ts from 'typescript';

function start() {
  globalThis.started = { at: performance.now(), libraries: [ts, babel, estree, flow] };
}
start();
