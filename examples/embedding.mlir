// Look rows up in a table, multiply them by a matrix, and write their sigmoid into every other row of the result.
// On a GPU this is one kernel.
func.func @embedding(%table: !migraphx.shaped<1000x64xf16, 64x1>, %ids: !migraphx.shaped<48xsi64, 1>,
                     %weights: !migraphx.shaped<64x32xf16, 1x64>) -> !migraphx.shaped<48x32xf16, 64x1> {
  %rows = migraphx.gather %table, %ids {axis = 0} : <1000x64xf16, 64x1>, <48xsi64, 1> -> <48x64xf16, 64x1>
  %product = migraphx.dot %rows, %weights : <48x64xf16, 64x1>, <64x32xf16, 1x64> -> <48x32xf16, 32x1>
  %gate = migraphx.sigmoid %product : <48x32xf16, 32x1> -> <48x32xf16, 64x1>
  return %gate : !migraphx.shaped<48x32xf16, 64x1>
}
