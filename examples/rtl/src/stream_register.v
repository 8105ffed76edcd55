// Registers a stream. It holds one word, and takes the next when that one leaves.
module stream_register #(parameter WIDTH = 32) (
    input                  clk, rst,
    input      [WIDTH-1:0] s_axis_tdata,
    input                  s_axis_tvalid,
    output                 s_axis_tready,
    output reg [WIDTH-1:0] m_axis_tdata,
    output reg             m_axis_tvalid,
    input                  m_axis_tready
);
  assign s_axis_tready = m_axis_tready || !m_axis_tvalid;
  always @(posedge clk) begin
    if (s_axis_tready) begin
      m_axis_tdata <= s_axis_tdata;
      m_axis_tvalid <= s_axis_tvalid;
    end
    if (rst) begin
      m_axis_tdata <= 0;
      m_axis_tvalid <= 0;
    end
  end
endmodule
